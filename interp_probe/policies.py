"""The thresholds that verdicts rest on. Each run saves those of its own policy."""

from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Policy:
    def thresholds(self) -> dict[str, float]:
        return asdict(self)


@dataclass(frozen=True)
class QuiverPolicy(Policy):
    # Standard errors by which a method must lead. Several get the chance, so two is too few.
    clear_lead: float = 2.5
    # Folds share most of their training rows, so their scores vary more than their held-out rows
    # suggest. This is Nadeau and Bengio's correction for five folds.
    shared_training: float = (1 + 5 / 4) ** 0.5


@dataclass(frozen=True)
class DescriptionPolicy(Policy):
    reliable: float = 0.7  # the detection score from which a description is trusted
    above_floor: float = 0.05  # and its lead over another latent's: more than one example's worth


@dataclass(frozen=True)
class CuePolicy(DescriptionPolicy):
    """Tells a shortcut from the task itself."""

    # Cosines of a cue with the description: it is the task, it may be, or nothing ties them.
    related: float = 0.3
    near: float = 0.25
    faint: float = 0.15
    # A cue is part of the meaning if it moves the NLI model's log-odds this far, and by this share
    # of what parts the classes without it.
    least_move: float = 1.0
    least_share: float = 1 / 3
    drift: float = 0.07  # in the texts' cosine with the description, when the cue is put in
    # Any difference between two classes tilts a zero-shot score. Meaning parts them by this much.
    cosine_gap: float = 0.05
    log_odds_gap: float = 2.0
    far_auc: float = 0.7  # of the texts without the cue and the words round it
    gives_away: float = 0.9  # the gap between a cue's rates from which it settles the label
    # For a signal that is judged by the NLI model's reading of the rows:
    reads_task: float = 0.8  # the AUC that the description must reach on its own
    polar: float = 1.0  # the log-odds from which the signal's words speak for a class
    polar_cue: float = 1.5  # the same for a cue, which has one word to go by
    follows: float = 3.0  # standard errors by which the reading follows it within a class
    inseparable: float = 0.99  # a signal's AUC from which no rows go against it, to show anything
    most_share: float = 0.5  # of the reading's gap between classes that an accident might explain


@dataclass(frozen=True)
class ConceptPolicy(CuePolicy):
    """Finds the topics and sources that go with the label, and tells them from the task."""

    seed_gap: float = 0.05  # between a word's rates, for a topic to be grown from it
    between: float = 0.07  # the share of rows that may lie between two sources
    concept_auc: float = 0.73
    concept_gap: float = 0.33  # between its rates in a class and outside it
    # Under this gap a source is only reported: a sort of name or title can form one.
    source_gap: float = 0.5
    own_word: float = 0.5  # the cosine from which any word of a topic may be the task's own
    same_concept: float = 0.7  # the correlation from which two concepts are one
    same_rows: float = 0.95  # on which a concept agrees with a cue, if it is only that cue
    false_alarm: float = 0.01  # the chance of any false shortcut, across all those tried


@dataclass(frozen=True)
class PrunePolicy(ConceptPolicy):
    shortcut_gap: float = 0.4  # between a cue's rates in a class and outside it
    moved: float = 0.15  # standard deviations by which a spurious cue may shift a latent
    driven: float = 1.0  # and those from which the latent stands for the cue
    unstable: float = 0.2  # the concordance across translations under which a latent is doubted
    surge: float = 0.25  # or if it fires in this share more of the shifted rows than of any class
    free_to_drop: float = 0.004  # the validation AUC that doubts alone may cost
    smaller: float = 0.005  # and what a smaller probe may, with one standard error added
    retained: float = 0.6  # of a latent's difference of means that must outlast balancing
    least_overlap: float = 10  # rows of each class that go against a concept, for balancing


@dataclass(frozen=True)
class DiagnosePolicy(PrunePolicy):
    small_fall: float = 0.03  # of AUC: less is not worth a cause
    weak_auc: float = 0.65
    change_gap: float = 0.2  # between a cue's rates in the training rows and the shifted ones
    gathers: float = 2.7  # standard errors by which changed rows fare worse; several are tried
    reversed_auc: float = 0.35
    broken_share: float = 0.5  # of a cue's worth that is left under shift
    broken_rate: float = 0.1  # of the shifted rows in some class, or the cue is merely gone
    carries_over: float = 0.5  # a latent's concordance across translations


@dataclass(frozen=True)
class InvestigatePolicy(DiagnosePolicy):
    shortcut_gap: float = 0.3
    least_gap: float = 0.2  # of it, that must be left on held-out rows
    lead: float = 5.0  # the log-likelihood ratio from which a slice's errors are worth confirming
    least_excess: float = 0.15  # by which a slice's error rate must exceed that of other rows
    least_ratio: float = 2.0  # and the factor
    harder: float = 0.05  # and by which it must clearly exceed theirs, in all classes together
    least_fall: float = 0.08  # the rise in the error rate under shift
    leans: float = 0.05  # the change in probability that an edit must make
    least_leak: float = 0.01  # of the test rows
    same_errors: float = 0.6  # of a finding's errors, for an earlier one to account for it


@dataclass(frozen=True)
class AuditPolicy(ConceptPolicy):
    """A `high` or `medium` figure is where a finding becomes that severe."""

    duplicates_high: float = 0.3  # shares of the rows
    duplicates_medium: float = 0.05
    near_duplicates_high: float = 0.5
    near_duplicates_medium: float = 0.05
    conflicts_high: float = 0.05
    conflicts_medium: float = 0.002
    leakage_high: float = 0.1
    leakage_medium: float = 0.01
    empty_high: float = 0.05
    empty_medium: float = 0.005
    cut_off_high: float = 0.5
    cut_off_medium: float = 0.02
    label_errors_high: float = 0.05
    label_errors_medium: float = 0.01
    judges_high: float = 0.15
    judges_medium: float = 0.05
    imbalance_high: float = 50  # the largest class over the smallest
    imbalance_medium: float = 8
    imbalance_low: float = 3
    word_high: float = 0.45  # gaps between a cue's rates in a class and outside it
    word_medium: float = 0.3
    formatting_high: float = 0.3
    formatting_medium: float = 0.2
    least_gap: float = 0.15
    ablated_gap: float = 0.3  # from which a cue is cut out, to judge it by what is left
    strong_gap: float = 0.5  # from which it is cut out before labels are checked
    shift_gap: float = 0.4  # between the training rows and the shifted ones
    length_high: float = 0.85  # AUCs
    length_medium: float = 0.7
    length_low: float = 0.62
    length_ratio: float = 1.1  # of the classes' median lengths
    latent_medium: float = 0.75
    latent_low: float = 0.68
    side_high: float = 0.6  # the AUC of one side of a pair, alone
    side_medium: float = 0.55
    same_cue: float = 0.55  # the correlation from which two signals are one
    leans: float = 0.02  # the change in a probe's probability that an edit must make
    chance: float = 0.001  # of taking noise for labels that the text predicts
    flag: float = 0.5  # the label error score from which a row is flagged
    rarity: float = 3.0  # the most by which a rare label raises the odds that it is wrong
    ambiguous: float = 2.0  # the factor within which a text fits its label and another class alike
    zero_shot: float = 0.85  # of the labels' own predictability, for the class names to be heeded
    weak_auc: float = 0.7  # under which the label scores are called rough
    most_upheld: float = 0.5  # of the rows against a cue, for it to count as evidence again
    flag_number: float = 0.9  # higher than `flag`, since honest numbers have long tails
    least_r2: float = 0.5  # of numbers, for any to be flagged
