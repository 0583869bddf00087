"""The manual's commands and code run, and its reference matches the package."""

import inspect
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import polymode
from polymode.cli import _parser, main
from polymode.runs.config import RunConfig
from tests.tiny import slowly

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "pretrained/README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Their commands need a cluster, or take minutes whatever the steps.
ONLY_PARSED = {"docs/scaling.md", "pretrained/README.md"}
SLOW = {
    "README.md",
    "docs/tune.md",
    "docs/tutorial.md",
    "docs/compare.md",
    "docs/own-task.md",
    "docs/discover.md",
}


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    """The language, file name and text of each fenced block."""
    return re.findall(r"^```(\w*)(?: title=(\S+))?\n(.*?)^```", page.read_text(), re.S | re.M)


def commands(text):
    lines = re.findall(r"(?:^|exec )polymode ([^'\n]*)", text.replace("\\\n", " "), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def follow(page):
    for folder in "examples", "pretrained", "results":
        shutil.copytree(ROOT / folder, folder)
    names = {"polymode": polymode}
    for language, file, text in blocks(page):
        if file:
            Path(file).write_text(text)
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            for words in commands(text):
                assert main(words) == 0, words


def has_examples(page):
    return any(kind == "python" or (kind == "sh" and commands(x)) for kind, _, x in blocks(page))


EXAMPLES = [slowly(p)[0] if name_of(p) in SLOW else p for p in PAGES if has_examples(p)]


@pytest.mark.integration
@pytest.mark.parametrize("page", EXAMPLES, ids=name_of)
def test_a_pages_examples_work_in_order(page, monkeypatch, capsys):
    if name_of(page) in ONLY_PARSED:
        lines = [words for _, _, text in blocks(page) for words in commands(text)]
        assert all(_parser().parse_args(words).command for words in lines)
    elif page.name == "tutorial.md":
        follow(page)
        shown = capsys.readouterr().out
        assert "pg-id wins" in shown
        assert "incompatible modes" in shown
    else:
        resolve = RunConfig.resolve

        def briefly(definition, rules, method, options):
            brief = {"steps": 500, "evals": 2, "logs": 2, "eval_episodes": 16}
            return resolve(definition, rules, method, options | brief)

        monkeypatch.setattr(RunConfig, "resolve", briefly)
        monkeypatch.setattr("polymode.training.workers.local.default_workers", lambda: 1)
        follow(page)


def test_each_synopsis_names_only_real_flags(capsys):
    texts = (text for page in PAGES for kind, _, text in blocks(page) if not kind)
    synopses = [part for text in texts for part in re.split(r"^polymode ", text, flags=re.M)[1:]]
    assert len(synopses) > 5
    for synopsis in synopses:
        with pytest.raises(SystemExit):
            main([synopsis.split()[0], "--help"])
        flags = (set(re.findall(r"--[\w-]+", text)) for text in (synopsis, capsys.readouterr().out))
        assert next(flags) <= next(flags), synopsis


def test_the_reference_has_every_public_name_with_its_real_arguments():
    reference = (ROOT / "docs/api.md").read_text()
    for name in polymode.__all__:
        thing = getattr(polymode, name)
        if inspect.isclass(thing):
            assert f"`{name}`" in reference
        else:
            arguments = inspect.signature(thing).parameters.values()
            plain = inspect.Signature([a.replace(annotation=a.empty) for a in arguments])
            assert f"`{name}{plain}`" in reference


def test_links_lead_to_pages_and_headings_that_exist():
    for page in PAGES:
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if heading:
                titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert heading in anchors, f"{page.name} links to {target}#{heading}"


@pytest.mark.integration
def test_the_site_builds_with_every_page_in_its_menu_and_every_public_name():
    build = "-m", "sphinx", "--quiet", "--fail-on-warning", "--conf-dir", ROOT / "docs"
    subprocess.run([sys.executable, *build, ROOT, "site"], check=True)
    menu, reference = (Path("site", x).read_text() for x in ("index.html", "docs/reference.html"))
    assert all(f'href="docs/{page.stem}.html"' in menu for page in (ROOT / "docs").glob("*.md"))
    assert all(f'id="polymode.{name}"' in reference for name in polymode.__all__)
    assert "crowd" in Path("site/searchindex.js").read_text()
