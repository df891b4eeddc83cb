import re
import subprocess

import pytest

from tests.manual import examples
from tests.support.command import ROOT

OPERATING = ("operating", "security", "deployment", "troubleshooting", "contributing")
SOURCE = (
    "configs",
    "controller",
    "deploy",
    "experiments",
    "modules",
    "proto",
    "scripts",
    "workers",
)


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def block(language, text):
    return f"```{language}\n{text}\n```\n"


def test_the_readme_works():
    failed, output = examples.run([(ROOT / "README.md").read_text()])
    assert failed is None, output


def test_the_replay_walk_through_draws_the_plots_that_it_names():
    plots = re.findall(r"^\|.*`([\w-]+/[\w-]+\.png)` \|$", page("replay"), re.MULTILINE)
    assert len(plots) == 3
    files = ["run.html", "plots/skew.png", *(f"results/{each}" for each in plots)]
    failed, output = examples.run([page("replay")], leaves=files)
    assert failed is None, output
    assert "no difference in 100,000 packets" in output


@pytest.mark.usefixtures("network")
def test_the_operators_examples_work():
    failed, output = examples.run(map(page, OPERATING))
    assert failed is None, output
    # The worker that was looked at had traffic, and kept its flows.
    assert "owns its shard" in output
    assert "runs on core" in output
    assert re.search(r"Applied; flows: [1-9]\d* kept and 0 ended", output)
    assert re.search(r"restored [1-9]\d* flows", output)


def test_a_wrong_option_in_a_page_fails():
    failed, output = examples.run([page("replay").replace("--flows", "--flowz")])
    assert "--flowz" in failed
    assert "No such option" in output


def test_a_missing_file_fails():
    assert examples.run([], leaves=["plot.png"])[0] == "plot.png"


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
    "text", ["systemctl start flowshift", f"{examples.CHANGES_THE_MACHINE}\nflowshift status"]
)
def test_a_wrongly_marked_block_is_refused(text):
    with pytest.raises(AssertionError):
        list(examples.commands(block("sh", text)))


def prose(file):
    return re.sub(r"^```.*?^```$", "", file.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(file):
    headings = re.findall(r"^#+ (.*)", prose(file), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(target, anchor):
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_leads_somewhere():
    broken = [
        f"{file.name}: {path}#{anchor}"
        for file in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
        for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose(file))
        if not leads_somewhere(file.parent / path if path else file, anchor)
    ]
    assert not broken


def test_every_page_that_the_source_names_exists():
    search = ["grep", "-rhoIE", r"docs/[a-z/-]+\.md(#[a-z-]+)?", *SOURCE]
    named = set(subprocess.check_output(search, cwd=ROOT, text=True).split())
    places = (each.partition("#") for each in named)
    assert not [
        f"{path}#{anchor}" for path, _, anchor in places if not leads_somewhere(ROOT / path, anchor)
    ]


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = (str(each.relative_to(ROOT)) for each in ROOT.glob("docs/**/*.md"))
    assert not [each for each in pages if f"({each})" not in readme]
