"""Plain, varied text, for checks that must not depend on the user's data."""

SAMPLE_TEXTS = [
    "The ferry left the harbour at dawn, and by noon the passengers could see the northern "
    "islands.",
    "Patients who took the drug for twelve weeks had lower blood pressure than the control group.",
    "Shares fell 4.2% on Tuesday after the company said that it would close two of its factories.",
    "I honestly thought the film was too long, but my sister loved every minute of it!",
    "Q: Which gas do plants take from the air?\nA: carbon dioxide",
    "def area(radius):\n    return 3.14159 * radius ** 2\n",
    "The court held that the contract was void, since neither party had signed the final draft.",
    "Marie Curie was born in Warsaw in 1867 and later moved to Paris to study physics.",
]
# Saved probes hold this much of this text's last activation, to know their model by.
WITNESS_TEXT, WITNESS_VALUES = SAMPLE_TEXTS[0], 64
