"""Every example in the manual runs, page by page, in an empty folder, and prints what the page says it does."""

import re
import shlex
from pathlib import Path

import pytest
from commands import launch

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
EXAMPLE = re.compile(r"```(python|console)\n(.*?)```(?:\s*```text\n(.*?)```)?", re.DOTALL)
NUMBER = r"(?<![\w^])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"


def shows(printed, promised):
    """Whether the promised lines were printed, in order, with the same words and nearly the same numbers."""
    printed = " ".join(printed.split())
    for line in (" ".join(line.split()) for line in promised.splitlines() if line.strip(". ")):
        numbers = pytest.approx([float(number) for number in re.findall(NUMBER, line)], rel=0.1, abs=0.002)
        matches = re.finditer(f"({NUMBER})".join(map(re.escape, re.split(NUMBER, line))), printed)
        if not (match := next((m for m in matches if list(map(float, m.groups())) == numbers), None)):
            return False
        printed = printed[match.end() :]
    return True


def test_promised_output_may_differ_only_in_its_last_digits():
    printed = "dx/dt = 1.51 x - 0.5 x^2\nR² 0.99\nk = 3"
    assert shows(printed, "dx/dt = 1.5 x - 0.49 x^2\n...\nk = 3")
    for wrong in ("dx/dt = 2 x", "dx/dt = 1.5 x + 0.5 x^2", "0.5 x^3", "k = 3\nR² 0.99"):
        assert not shows(printed, wrong)


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in PAGES[page]], ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore:Another solution fits")
@pytest.mark.filterwarnings("error::polyode.DoubtWarning")
def test_examples_run_and_print_what_they_say(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block, output in EXAMPLE.findall(PAGES[page]):
        if language == "python":
            exec(block, names)
        elif output and block.startswith("$ polyode "):  # other commands only illustrate keys
            assert launch(shlex.split(block.replace("\\\n", ""))[2:]) == 0
        else:
            continue
        printed = capsys.readouterr().out
        assert shows(printed, output), printed
        for promised in re.findall(r"\.print\(\d*\)  # (.*)", block):
            assert all(part in printed for part in promised.split("; ")), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (page.parent / target).resolve() if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
