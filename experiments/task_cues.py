"""Tasks whose label is carried by one word or mark, which pruning must therefore keep.

    python experiments/task_cues.py [--cases tuning|untuned]

Each case is a description and two templates, one for each class. In many, the rest of the text
tells the classes apart too, as it does in real data. The rule for cues was set on the tuning cases.
"""
# ruff: noqa: E501

import argparse
import random
import re
import tempfile

import interp_probe
from interp_probe.support.progress import hidden

ROWS = 240
FRAME = "{My aunt|The teacher|A neighbour|Our guide|The doctor|His friend|A tourist|The manager}"
PLACE = "{market|station|garden|office|harbour|library|village|school|museum|airport}"
TIME = "{on Monday|last week|after lunch|this morning|in June|at dawn|by noon|that evening}"
THING = "{lamp|coat|ticket|chair|bicycle|kettle|book|scarf}"
# In a template, W is a person, P a place, T a time, G a thing and N a number.
# fmt: off
CASES = {
    "tuning": [
        ("The sentence contains a negation.", "W {did|could} not go to the P T.", "W {did|could} go to the P T."),
        ("The event is denied.", "W did not {go|walk} to the P T.", "W {went|walked} to the P T."),
        ("The text mentions a price.", "W paid $N for a G T.", "W {found|lost|saw} a G T."),
        ("The text says how much something costs.", "W got a G for $N T.", "W got a G for N days T."),
        ("The writer wants to know something.", "{Did|Will} W go to the P T?", "W {did|will} go to the P T."),
        ("The writer is excited.", "{Wow, |Amazing, |}W won a G T!", "W {has|had} a G T."),
        ("The writer is shouting.", "^W went to the P T", "W went to the P T"),
        ("The request is polite.", "{Could|Would} you please bring the G T", "{Bring|Fetch} the G T"),
        ("The text holds a link.", "W wrote about a G at http://site.org/N T", "W wrote about a G at the P T"),
        ("The event has yet to happen.", "W will {go|walk} to the P.", "W {went|walked} to the P."),
        ("The text gives a proportion.", "W sold N% of the stock at the P.", "W sold some of the stock at the P."),
        ("Someone is quoted.", 'W said "{I like|I want} the G" T', "W {liked|wanted} the G T"),
        ("Something is said not to be so.", "W never {visits|likes} the P T.", "W {often|always} {visits|likes} the P T."),
        ("The polarity of the clause is reversed.", "W is not at the P T.", "W {was|stayed} at the P T."),
        ("An amount of money appears.", "A G at the P was £N T.", "A G at the P was {broken|missing|sold} T."),
        ("The sentence is interrogative.", "{Why|When|How} did W leave the P?", "W left the P T."),
        ("The message has an email address.", "Write to {ann|bo|cy}N@mail.org about the G", "Write to W about the G"),
        ("The post carries a hashtag.", "W at the P T #{fun|travel|life}", "W at the P T"),
        ("The text is an exclamation.", "What a {fine|huge|odd} G at the P!", "There is a {fine|huge|odd} G at the P."),
        ("The speaker talks about themselves.", "I {took my|lost my} G at the P T.", "W {took a|lost a} G at the P T."),
        ("The sentence is conditional.", "If W goes to the P, we {would|could} follow.", "W goes to the P, and we follow."),
        ("The sentence is in the passive voice.", "The G was {taken|found} by W T.", "W {took|found} the G T."),
        ("A reason is given.", "W left the P because {it rained|it was late} T.", "W left the P T."),
        ("Two things are compared.", "The G is {bigger|older|cheaper} than the G at the P.", "The G is {big|old|cheap} at the P."),
        ("The text includes an aside.", "W ({a kind soul|sadly|of all people}) left the P T.", "W left the P T."),
        ("The text states a time of day.", "W reached the P at {9|10|11}:{15|30|45}.", "W reached the P {quickly|late|alone} with a G."),
        ("The writer apologises.", "Sorry, {my fault|I forgot}, the G is at the P T.", "{Look|Well}, the G is at the P T."),
        ("The text is about venture capital.", "W met investors at the P to {fund a startup|raise a seed round} T.", "W met friends at the P to {play chess|eat lunch} T."),
    ],
    "untuned": [
        ("Nothing of the kind was there.", "W saw no G at the P T.", "W saw {a|one|some} G at the P T."),
        ("The sentence is negative in form.", "W {didn't|couldn't} reach the P T.", "W {reached|found} the P T."),
        ("The action is in progress.", "W is {walking|running} to the P.", "W {walks|runs} to the P {daily|often}."),
        ("The sentence is in the past tense.", "W was at the P with a G.", "W is at the P with a G."),
        ("The reader is addressed directly.", "You left your G at the P T.", "W left a G at the P T."),
        ("The writer is unsure.", "Maybe W {might|could} be at the P T.", "W {will|must} be at the P T."),
        ("The text names a year.", "W built the P in 19N.", "W built the P {alone|quickly|with care}."),
        ("The post mentions a user.", "@{ann|bo|cy}N look at this G from the P", "Look at this G from the P"),
        ("The sentence trails off.", "W went to the P and {then|so}...", "W went to the P and {slept|ate|read}."),
        ("The text shows a temperature.", "It was N°C at the P T.", "It was {busy|quiet|dark} at the P T."),
        ("The writer is grateful.", "Thanks for the {lovely|fine} G T.", "Here is the {old|spare} G T."),
        ("A choice is offered.", "Take the G or the G to the P.", "Take the G and the G to the P."),
        ("The sentence draws a contrast.", "W liked the G but {hated|lost} the G.", "W liked the G and {loved|kept} the G."),
        ("An obligation is stated.", "W must {bring|return} the G T.", "W {brings|returns} the G T."),
        ("The message has a smiley.", "{Great|Lovely} day at the P T :)", "{Long|Usual} day at the P T."),
        ("The text shows that someone owns a thing.", "W's G is at the P.", "W and a G are at the P."),
    ],
}
# fmt: on


def fill(template, rng):
    slots = {"W": FRAME, "P": PLACE, "T": TIME, "G": THING}
    text = re.sub(r"\b[WPTG]\b", lambda slot: slots[slot[0]], template)
    text = re.sub(r"N\b", lambda _: str(rng.randint(2, 99)), text)
    text = re.sub(r"\{(.*?)\}", lambda choice: rng.choice(choice[1].split("|")), text)
    return text[1:].upper() if text.startswith("^") else text


def rows(positive, negative):
    rng = random.Random(0)
    return [(fill((negative, positive)[i % 2], rng), i % 2) for i in range(ROWS)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", choices=list(CASES), default="untuned")
    cases, whole = CASES[parser.parse_args().cases], 0
    for description, *templates in cases:
        with tempfile.TemporaryDirectory() as out, hidden():
            run = interp_probe.prune(data=rows(*templates), description=description, out=out)
        whole += not run["cues"]
        print(f"| {description} | cut: {[cue['name'] for cue in run['cues']]} |", flush=True)
    print(f"Nothing was cut in {whole} of {len(cases)} cases.")
