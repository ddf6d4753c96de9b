"""The report, as a browser shows it."""

import io
import re
import shutil
from base64 import b64decode
from itertools import combinations

import anndata as ad
import numpy as np
import pandas as pd
import pypdfium2
import pytest
import scanpy as sc
from anndata.acc import A
from helpers import FIXTURES, hash_adata
from matplotlib import pyplot as plt
from matplotlib.transforms import Bbox
from playwright.sync_api import sync_playwright
from simulate import make_blobs, make_counts, make_study

import mpssc

pytestmark = pytest.mark.slow

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
NAMES = ['</script><img src="x" onerror="console.error(1)">', "=1+1", "T细胞 {{ 7 * 7 }} & é", "-0.29"]
BOX_FIELDS = ("x", "y", "width", "height")


@pytest.fixture(scope="module")
def browser():
    if BROWSER is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-background-networking"])


@pytest.fixture
def open_report(browser, tmp_path):
    """Write a report and open it. A console message or a request for another URL fails the test."""
    pages = []
    events = []
    path = tmp_path / "report.html"

    def record_request(request):
        if not request.url.startswith(("data:", "blob:")):
            events.append(request.url.split("#")[0])

    def open_page(adata, page_options=None, **options):
        before = hash_adata(adata)
        mpssc.report(adata, path, **options)
        assert hash_adata(adata) == before
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 720}} | (page_options or {}))
        pages.append(page)
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("request", record_request)
        page.goto(path.as_uri())
        if (page_options or {}).get("java_script_enabled", True):
            page.wait_for_selector(".live")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert set(events) == {path.as_uri()}


def read_column(page, column_number):
    return page.locator(f"#clusters tbody td:nth-child({column_number})").all_inner_texts()


def download_table(page, name):
    with page.expect_download() as download:
        page.click(f"text={name}.csv")
    return pd.read_csv(
        io.BytesIO(download.value.path().read_bytes()), encoding="utf-8-sig", dtype=str, keep_default_na=False
    )


def is_in_viewport(page, selector):
    box = page.locator(selector).bounding_box()
    size = page.viewport_size
    return -1 <= box["y"] <= size["height"] - box["height"] + 1 and 0 <= box["x"] <= size["width"] - box["width"]


def get_canvas_image(page):
    return page.evaluate("document.querySelector('canvas').toDataURL()")


def test_report_summary_groups_clusters_by_call(open_report):
    adata = make_counts((90, 60, 40))
    adata.obs["given"] = (
        adata.obs["label"].map({"0": "T", "1": "B", "2": "NK"}).astype(str).mask(np.arange(190) < 40, "half")
    )
    page = open_report(adata, groupby="given")
    assert page.locator("#summary .population a").all_inner_texts() == ["B", "NK"]
    assert "no gene clearly tells it from T" in page.inner_text("#summary .doubtful")
    assert is_in_viewport(page, "#summary")


@pytest.mark.parametrize("width", [1280, 390])
def test_report_selection_shows_cluster(open_report, analyzed_adata, width):
    page = open_report(analyzed_adata, {"viewport": {"width": width, "height": 720}}, batch_key="sample")
    for selector, code in (("#clusters", 2), ("#summary", 1), ("nav", 0), (".names", 2), ("#splits", 1)):
        before = get_canvas_image(page)
        page.locator(f"{selector} [data-cluster='{code}']").first.click()
        assert page.locator(".card:visible").get_attribute("id") == f"cluster-{code}"
        assert is_in_viewport(page, "canvas")
        assert is_in_viewport(page, ".card:visible > p:not(.note)")
        assert get_canvas_image(page) != before
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_report_keyboard_coloring_and_sorting(open_report, analyzed_adata):
    page = open_report(analyzed_adata, batch_key="sample")
    assert page.locator(".plots img").count() == 6
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.locator(".card:visible").count() == 1
    page.locator("nav li a").first.press("ArrowDown")
    assert page.inner_text(".card:visible h3").split()[0] == page.locator("nav li a").nth(1).inner_text()

    images = {get_canvas_image(page)}
    page.select_option("select", label="sample")
    page.wait_for_selector(".legend:visible >> text=s5")
    images.add(get_canvas_image(page))
    page.locator(".card:visible [data-gene]").first.click()
    page.wait_for_selector(".scale:visible")
    assert len(images | {get_canvas_image(page)}) == 3
    for expected in (["25", "40", "60"], ["60", "40", "25"]):
        page.click("th:has-text('Cells')")
        assert read_column(page, 2) == expected


def test_report_splits_match_tree(open_report, analyzed_adata):
    page = open_report(analyzed_adata)
    tree = mpssc.get.tree(analyzed_adata).loc[:3]
    table = download_table(page, "splits")
    columns = ["first", "second", "verdict"]
    assert table[columns].to_numpy().tolist() == tree[columns].to_numpy().tolist()
    assert table["split"].tolist() == page.locator("#splits tbody td:first-child").all_inner_texts()
    assert {int(gene[1:]) % 3 for gene in table.loc[1, "first_genes"].split(", ")} == {int(tree.loc[3, "first"])}
    assert set(table) <= set(page.locator("#downloads dt").all_text_contents())


def test_report_many_clusters(open_report):
    adata = make_blobs([34] * 150, n_dims=150)
    names = [f"E-{number}" for number in range(149)] + ["A very long name " * 6 + "indeed"]
    adata.obs["type"] = np.array(names)[adata.obs["label"].astype(int)]
    centers = np.random.default_rng(0).normal(size=(150, 2))
    adata.obsm["X_umap"] = centers.repeat(34, axis=0) + 0.02 * adata.obsm["X_pca"][:, :2]
    page = open_report(adata, groupby="type", annotations=[])
    assert read_column(page, 1) == [names[-1], *names[:-1]]
    assert page.evaluate("document.documentElement.scrollWidth") == 1280
    boxes = page.eval_on_selector_all(".names a:not(.crowded)", "all => all.map(a => a.getBoundingClientRect())")
    assert len(boxes) > 100
    assert not any(
        Bbox.from_bounds(*(first[field] for field in BOX_FIELDS))
        .padded(-0.5)
        .overlaps(Bbox.from_bounds(*(second[field] for field in BOX_FIELDS)))
        for first, second in combinations(boxes, 2)
    )
    page.fill("input", "e-14")
    assert page.locator("nav li:visible").count() == 10
    page.locator("nav li:visible a").last.click()
    assert is_in_viewport(page, ".names a.chosen")


def test_report_without_scripts_in_dark_mode(open_report, analyzed_adata):
    page = open_report(analyzed_adata, {"java_script_enabled": False, "color_scheme": "dark"})
    assert page.locator(".map img").is_visible()
    assert len(read_column(page, 4)) == 3
    page.click("nav [data-cluster='1']")
    assert page.locator(".card:visible").get_attribute("id") == "cluster-1"
    assert plt.imread(io.BytesIO(page.screenshot()))[:, :, :3].mean() < 0.3


def test_report_print_has_columns_and_colors(open_report, analyzed_adata):
    analyzed_adata.uns["mpssc_colors"] = ["#ff0000", "#00ff00", "#0000ff"]
    page = open_report(analyzed_adata, {"color_scheme": "dark"})
    cells = page.locator("#clusters td").all_inner_texts()
    pages = pypdfium2.PdfDocument(page.pdf(prefer_css_page_size=True))
    text = "".join("".join(pdf_page.get_textpage().get_text_bounded().split()) for pdf_page in pages)
    assert all("".join(cell.split()) in text for cell in cells)
    assert "colouredbympssc" in text
    pixels = pages[0].render(rev_byteorder=True).to_numpy()[:, :, :3].reshape(-1, 3)
    assert pixels.mean() > 200
    assert all((pixels == color).all(axis=1).any() for color in 255 * np.eye(3))
    pages.close()


def test_report_escapes_user_text(open_report):
    adata = make_counts((60, 40, 25, 20))
    adata.var_names = [f"@<b>{name}" for name in adata.var_names]
    adata.obs["<i>=type"] = adata.obs["label"].cat.rename_categories(NAMES)
    adata.obs["-batch"] = adata.obs["<i>=type"]
    mpssc.tl.programs(adata, 4, n_runs=3)
    page = open_report(adata, groupby="<i>=type", annotations="-batch", batch_key="-batch", title=NAMES[0])
    assert read_column(page, 1) == NAMES
    assert page.title() == NAMES[0]
    assert page.locator("img[src='x'], .genes b").count() == 0
    assert "T细胞" in b64decode(page.locator(".plots img").get_attribute("src").split(",")[1]).decode()
    for name in ("clusters", "splits", "markers"):
        texts = download_table(page, name).to_numpy().ravel()
        assert all(np.isfinite(float(text)) for text in texts if text.startswith(("=", "+", "-", "@")))
        assert {"'=1+1", "-0.29"} <= set(texts)


@pytest.mark.filterwarnings("ignore:::(umap|scanpy|numba|scipy)")
def test_report_leiden_labels(open_report):
    adata = make_blobs()
    adata.obsm["X_umap"] = adata.obsm["X_pca"][:, :2]
    adata.obs["patient"] = np.where(np.arange(125) % 2, "first donor", "second donor")
    sc.pp.neighbors(adata, 12, use=A.obsm["X_pca"])
    sc.tl.leiden(adata, 0.4, flavor="igraph", n_iterations=2)
    page = open_report(adata, groupby="leiden")
    assert "Leiden algorithm at resolution 0.4, on the graph of 12 neighbours" in page.inner_text("#methods")
    assert read_column(page, 3) == ["population"] * 3
    assert "first donor" not in page.content()


def test_report_methods_text(open_report):
    adata = make_blobs()
    adata.obs["donor"] = (np.arange(125) % 2).astype(str)
    mpssc.tl.cluster(adata, n_pcs=12, batch_key="donor")
    mpssc.tl.merge(adata, ["1", "2"], name="both")
    text = open_report(adata).inner_text("#methods")
    assert all(phrase in text for phrase in ("X_pca", "12 components", "corrected for donor", "merged 1 and 2 as both"))


def test_report_recomputes_stale_assessment(open_report):
    adata = mpssc.tl.cluster(make_blobs(), copy=True)
    mpssc.tl.assess(adata, "mpssc")
    adata.obsm["X_pca"] = np.random.default_rng(0).normal(size=(125, 20))
    page = open_report(adata)
    assert "population" not in read_column(page, 3)
    assert "distinct" not in set(download_table(page, "splits")["verdict"])


@pytest.mark.parametrize(
    "case", ["one cluster", "edited", "subset", "backed", "sampled", "named", "compared", "format 1", "format 2"]
)
def test_report_object_states(open_report, analyzed_adata, case, tmp_path, monkeypatch):
    groupby = {"named": "cell_type", "compared": "label"}.get(case, "mpssc")
    if case == "one cluster":
        mpssc.tl.select(analyzed_adata, 1)
    elif case == "edited":
        mpssc.tl.split(analyzed_adata, "0")
        mpssc.tl.merge(analyzed_adata, ["0,1", "2"])
        analyzed_adata.obs.loc["c0", "mpssc"] = None
    elif case == "subset":
        analyzed_adata = analyzed_adata[30:100]
    elif case == "backed":
        analyzed_adata.write_h5ad(tmp_path / "cells.h5ad")
        analyzed_adata = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    elif case == "sampled":
        monkeypatch.setattr("mpssc._report.context._MAX_SAMPLE_CELLS", 80)
    elif case == "compared":
        analyzed_adata.obs["label"] = analyzed_adata.obs["label"].cat.reorder_categories(["2", "0", "1"])
    elif case.startswith("format"):
        analyzed_adata = ad.read_h5ad(FIXTURES / f"format_{case[-1]}.h5ad")
    page = open_report(analyzed_adata, groupby=groupby)
    assert sorted(read_column(page, 1)) == sorted(analyzed_adata.obs[groupby].dropna().unique())
    analyzed_adata.file.close()


@pytest.mark.filterwarnings("ignore:The selected number")
@pytest.mark.parametrize("key", ["consensus", "nmf"])
def test_report_cohort_opens_with_k(open_report, key):
    adata = make_counts((24, 18, 14), n_genes=90)
    adata.obs_names = [f"<b>patient {index}" for index in range(adata.n_obs)]
    adata.obs["age"] = np.linspace(20, 80, adata.n_obs)
    options = {"n_resamples": 10, "n_null": 3} if key == "consensus" else {"n_runs": 4}
    getattr(mpssc.tl, key)(adata, range(2, 5), unit="tumors", **options)
    mpssc.tl.select(adata, 2, key=key)
    page = open_report(adata, annotations=["label", "age"])
    section = page.locator("main > section").first
    assert section.locator("h2").inner_text() == "K = 2"
    assert "mpssc recommended K = 3" in section.inner_text()
    assert adata.uns[key]["reason"] in section.inner_text()
    assert section.locator("tr.selected th").inner_text() == "2"
    images = [b64decode(image.get_attribute("src").split(",")[1]).decode() for image in section.locator("img").all()]
    assert "K = 2" in images[0]
    assert ">age<" in images[0]
    assert len(images) >= 7
    members = [row.split("\t") for row in page.locator("#members tbody tr").all_inner_texts()]
    assert [row[:2] for row in members] == [[name, label] for name, label in adata.obs[key].items()]
    expected = adata.obs["nmf_membership"] if key == "nmf" else mpssc.get.item_consensus(adata).max(axis=1)
    np.testing.assert_allclose([float(row[2]) for row in members], expected, atol=0.006)
    text = page.locator("main").text_content() + "".join(images)
    assert re.findall(r"(?i)\bcells?\b|doublet", text) == []


def test_report_consensus_of_cells_has_no_names(tmp_path):
    adata = make_counts((24, 18, 14), n_genes=90)
    adata.obs_names = [f"barcode{index}" for index in range(adata.n_obs)]
    mpssc.tl.consensus(adata, 3, n_resamples=5, n_null=0)
    mpssc.report(adata, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    attachments = re.findall(r'(?:svg\+xml|csv);base64,([^"]+)', html)
    assert len(attachments) > 3
    assert not any("barcode" in text for text in [html, *(b64decode(item).decode() for item in attachments)])


def test_report_search(open_report):
    adata = make_counts((60, 50, 40, 30), n_genes=60)
    adata.obs["type"] = adata.obs["label"].cat.rename_categories(["E-12", "E-1", "13", "3"])
    page = open_report(adata, groupby="type")
    last_marker = mpssc.get.markers(adata, "type").query("cluster == '13'")["gene"].iloc[-1]
    for query, expected in (("3", "3"), ("e-1", "E-1"), (last_marker, "13")):
        page.fill("input", query)
        page.keyboard.press("Enter")
        assert page.inner_text(".card:visible h3").split()[0] == expected
    page.fill("input", "absent")
    assert page.inner_text("#matches") == "No cluster or marker matches."
    pages = pypdfium2.PdfDocument(page.pdf())
    text = " ".join(pdf_page.get_textpage().get_text_bounded() for pdf_page in pages)
    pages.close()
    assert "A filled dot is a gap" in text
    assert text.split("All the clusters")[1].count("population") >= 4

    page.locator(".card:visible dd a").press("Enter")
    assert page.evaluate("document.activeElement.matches('.card.chosen')")
    page.goto(page.url.split("#")[0] + "#cluster-1")
    page.reload()
    page.wait_for_selector("#cluster-1.chosen")
    assert page.inner_text(".card:visible dd a") in page.locator(".card:visible .dots a").all_inner_texts()
    page.select_option("select", index=2)
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector(".live")
    assert page.input_value("select").startswith("gene") == page.locator(".scale").is_visible()


def test_report_lists_every_change_on_narrow_screen(open_report):
    adata = make_study({"a": 1, "b": np.where(np.arange(8) < 4, 3, 1)}, n_donors=5, n_cells=520)
    mpssc.tl.abundance(adata, "label", sample_key="sample", condition_key="condition")
    changes = adata.uns["label_abundance"]["summary"].query("p_adjusted < 0.05")["log2_fold_change"]
    page = open_report(adata, {"viewport": {"width": 390, "height": 720}}, groupby="label")
    assert "Samples: 5 in a, 5 in b" in page.inner_text(".changes")
    sentences = page.locator(".changes p:not(.note, .branch)").all_inner_texts()
    assert len(changes) > 4
    assert {sentence.split()[0]: "times more" in sentence for sentence in sentences} == (changes > 0).to_dict()
    page.click("th:has-text('Change')")
    assert read_column(page, 1)[-4:] == changes.sort_values().index[-4:].tolist()
    assert page.locator(".plots img").first.bounding_box()["width"] > 600
    assert page.evaluate("document.documentElement.scrollWidth") == 390
