"""Whatever the manual points to is there."""

import re

from tests.docs.manual import PAGES, ROOT, Page, each_page

PACKAGE = ROOT / "pipeline" / "shardfit"


@each_page
def test_links_and_anchors_resolve(page):
    for link in (link for link in page.links if "://" not in link):
        path, _, anchor = link.partition("#")
        target = page.path.parent / path if path else page.path
        assert target.exists(), link
        assert not anchor or Page(target).anchors.count(anchor) == 1, link


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in PAGES["README"].links}
    assert set(ROOT.glob("docs/**/*.md")) - listed == set()


@each_page
def test_the_repository_has_the_files_that_are_named(page):
    named = re.findall(r"(?<![\w/])(?:conf|tests|benchmarks)/[a-z_/.-]*[a-z/]\b(?!/)", page.text)
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_comments_name_pages_that_exist():
    folders = "conf", "benchmarks", "pipeline", "cluster"
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.*")]
    texts = (file.read_text(encoding="utf-8") for file in files if file.suffix in (".py", ".toml"))
    named = {page for text in texts for page in re.findall(r"docs/([\w/-]+)\.md", text)}
    assert named - set(PAGES) == set()


def test_the_architecture_maps_the_package():
    named = {code for code in PAGES["architecture"].code if re.search(r"(/|\.py|\.js)$", code)}
    gone = {path for path in named if not (PACKAGE / path).exists() and not (ROOT / path).exists()}
    assert gone == set()
    parts = {path.name for path in PACKAGE.glob("[a-z]*.py")}
    parts |= {f"{path.parent.name}/" for path in PACKAGE.glob("*/__init__.py")}
    assert parts - named == set()
