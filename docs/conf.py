"""The manual as a site, which `make docs` builds. Its pages also read well as plain Markdown."""

import re
import shutil
from pathlib import Path

from sphinx.application import Sphinx

project, copyright = "polymode", "The polymode developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
# The site's source is the whole checkout, so that a link means the same in both.
root_doc, include_patterns = "README", ["README.md", "docs/*.md", "docs/*.rst", "pretrained/*.md"]
html_theme, html_title, html_copy_source = "furo", project, False
html_static_path, html_css_files = ["site.css"], ["site.css"]
exclude_patterns = [".*", "runs", "site"]
myst_heading_anchors, highlight_language, default_role = 4, "none", "literal"
autodoc_member_order, autodoc_typehints = "bysource", "none"
maximum_signature_line_length = 200


def _with_navigation(readme: str) -> str:
    """The README's tables of pages are the site's sections."""
    for section in readme.partition("\n## Manual\n")[2].split("\n### ")[1:]:
        links = re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.M)
        pages = "".join(f"{title} <{page}>\n" for title, page in links)
        readme += f"\n```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}\n{pages}```\n"
    return readme


def _prepare(_app: Sphinx, page: str, source: list[str]) -> None:
    text = re.sub(
        r"^```(\w+) title=(\S+)$", r"```{code-block} \1\n:caption: \2", source[0], flags=re.M
    )
    # There is no highlighter for CSV.
    text = text.replace("{code-block} csv", "{code-block} text").replace("```csv", "```text")
    source[0] = _with_navigation(text) if page == root_doc else text


def _add_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.connect("source-read", _prepare)
    app.connect("build-finished", _add_index)
