"""The README and the pages under docs/, parsed."""

import re
import shlex
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Example:
    """A fenced block. A first line such as `# job.toml` names the file that it stands for."""

    language: str
    text: str

    @property
    def file(self):
        named = re.match(r"(?:#|---) (\S+\.(?:toml|py))\b", self.text)
        return named and named[1]

    @property
    def commands(self):
        """Each shell command's words. In a `console` block, only the first line is a command."""
        text = self.text[2:].partition("\n")[0] if self.language == "console" else self.text
        lines = text.replace("\\\n", " ").replace("&&", "\n").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]

    @property
    def is_profile(self):
        return "class" in tomllib.loads(self.text)

    def recipe(self, conf=ROOT / "conf"):
        """One without a target adds to Mercari's recipe."""
        given = tomllib.loads(self.text)
        if "target" in given:
            return given
        base = tomllib.loads((conf / "mercari.toml").read_text(encoding="utf-8"))
        added = {key: base[key] | given.get(key, {}) for key in ("features", "models")}
        return base | given | added | {"clean": base["clean"] + given.get("clean", [])}


@dataclass(frozen=True)
class Page:
    path: Path

    @cached_property
    def text(self):
        return self.path.read_text(encoding="utf-8")

    @cached_property
    def tokens(self):
        return MarkdownIt().enable("table").parse(self.text)

    def examples(self, *languages):
        fenced = [Example(t.info, t.content) for t in self.tokens if t.type == "fence"]
        return [each for each in fenced if each.language in languages or not languages]

    def inline(self, *types):
        return [child for t in self.tokens for child in t.children or () if child.type in types]

    @property
    def code(self):
        """What stands between backticks in prose and tables."""
        return [token.content for token in self.inline("code_inline")]

    @property
    def links(self):
        return [t.attrs.get("href") or t.attrs["src"] for t in self.inline("link_open", "image")]

    @property
    def anchors(self):
        """The headings, as GitHub spells them in links."""
        opened = [at for at, token in enumerate(self.tokens) if token.type == "heading_open"]
        headings = [self.tokens[at + 1].content.lower() for at in opened]
        return [re.sub(r"[^\w\- ]", "", heading).replace(" ", "-") for heading in headings]

    def section(self, heading):
        return self.text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


PAGES = {
    path.relative_to(ROOT).as_posix().removeprefix("docs/").removesuffix(".md"): Page(path)
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
each_page = pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
