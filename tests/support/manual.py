"""The examples of the manual, as text."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    str(each.relative_to(ROOT)) for each in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))
)


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    )


def commands(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    return [re.sub(r" +# .*", "", line) for line in text.splitlines()]


def outputs(page):
    """Return each block of commands, with the output that follows it, if one does."""
    pattern = r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    return re.findall(pattern, (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
