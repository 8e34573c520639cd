"""Words and marks, in any script.

Python's own `re` leaves combining marks out of `\\w`, which cuts a Hindi word at every vowel.
"""

import regex

# These scripts put no spaces between words, so their text goes by the character.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
SPACED_LETTER = rf"[^\W{UNSPACED[1:-1]}]"
WORD = regex.compile(rf"{SPACED_LETTER}+|(?=\w){UNSPACED}\p{{M}}*")
TOKEN = regex.compile(rf"{WORD.pattern}|[^\w\s]")


def tokens(text: str) -> list[str]:
    """Words and marks. An empty text gets an empty one, so that no vocabulary is empty."""
    return TOKEN.findall(text) or [""]


def lower_case(text: str) -> str:
    """`str.lower`, less the one letter that it would turn into two."""
    return "İ".join(part.lower() for part in text.split("İ"))


def whole(phrase: str) -> str:
    """A regular expression for a phrase. Words match whole, in scripts that put spaces between."""
    before = f"(?<!{SPACED_LETTER})" * bool(regex.match(SPACED_LETTER, phrase[0]))
    after = f"(?!{SPACED_LETTER})" * bool(regex.match(SPACED_LETTER, phrase[-1]))
    return before + regex.escape(phrase) + after


def swap(text: str, pattern: regex.Pattern[str], new: str) -> str:
    """Each match replaced. What is deleted takes its space with it, and joins no two words."""
    for match in reversed(list(pattern.finditer(text))):
        before, after, put = text[: match.start()], text[match.end() :], new
        if not new and match[0].isspace():
            put = " " if before.strip() and after.strip() else ""
        elif not new and not before and after.startswith(" "):
            after = after[1:]
        elif not new and before.endswith(" ") and not after[:1].isalnum():
            before = before[:-1]
        text = before + put + after
    return text
