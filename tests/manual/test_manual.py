import re

import pytest

from tests.manual import examples
from tests.support.command import ROOT

PAGES = (
    "quick-start",
    "concepts",
    "operating",
    "deployment",
    "troubleshooting",
    "limits",
    "contributing",
)


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def block(language, text):
    return f"```{language}\n{text}\n```\n"


@pytest.mark.usefixtures("network")
def test_every_example_works():
    failed, output = examples.run(map(page, PAGES))
    assert failed is None, output
    # The worker that was looked at had traffic, and kept its flows.
    assert "owns its shard" in output
    assert "runs on core" in output
    assert re.search(r"Applied; flows: [1-9]\d* kept and 0 ended", output)
    assert re.search(r"restored [1-9]\d* flows", output)


@pytest.mark.usefixtures("network")
def test_a_wrong_option_in_a_page_fails():
    failed, output = examples.run([page("quick-start").replace("--flows", "--flowz")])
    assert "--flowz" in failed
    assert "No such option" in output


@pytest.mark.parametrize(
    ("language", "text", "failed"),
    [
        ("sh", "flowshift worker --wrong &", "flowshift worker --wrong &"),
        ("python", "import flowshift.wrong", "the Python example"),
    ],
)
def test_a_wrong_daemon_or_program_fails(language, text, failed):
    assert examples.run([block(language, text)])[0] == failed


@pytest.mark.parametrize(
    "text", ["systemctl start flowshift", f"{examples.CHANGES_THE_HOST}\nflowshift status"]
)
def test_a_wrongly_marked_block_is_refused(text):
    with pytest.raises(AssertionError):
        list(examples.commands(block("sh", text)))


def prose(file):
    return re.sub(r"^```.*?^```$", "", file.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(file):
    headings = re.findall(r"^#+ (.*)", prose(file), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for file in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose(file)):
            target = file.parent / path if path else file
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{file.name}: {path}#{anchor}")
    assert not broken
