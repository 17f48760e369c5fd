"""The README's code, the tutorial and the examples run, and the manual's links lead somewhere."""

import re
import subprocess

import pytest

from tests.probes import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def run_file(path, folder):
    return run_python(f"import runpy; runpy.run_path({str(path)!r}, run_name='__main__')", cwd=folder)


def run_page(page, folder):
    (folder / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    return run_file(folder / "page.py", folder)


def test_the_readme(tmp_path):
    assert re.match(r"True \d+ \[6000 ", run_page("README.md", tmp_path))
    assert blocks("README.md", "sh")[1] in (ROOT / ".ci/run").read_text()


def test_the_tutorial(tmp_path):
    printed = run_page("docs/tutorial.md", tmp_path)
    assert float(re.search(r"mean return (\S+), and 100% of episodes", printed)[1]) > 180
    check = subprocess.check_output(blocks("docs/tutorial.md", "sh")[0], shell=True, cwd=tmp_path, text=True)
    assert check == "the test vectors pass\n"


def test_the_formats_page(tmp_path):
    assert "'n_epochs': 4" in run_page("docs/formats.md", tmp_path)


@pytest.mark.parametrize(
    ("example", "product"), [("balance", "double_pole.gif"), ("oven", "oven.png"), ("compare", "acrobot/report.html")]
)
def test_the_examples(example, product, tmp_path):
    run_file(ROOT / "examples" / f"{example}.py", tmp_path)
    assert (tmp_path / product).stat().st_size > 10_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
