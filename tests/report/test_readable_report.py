"""A failed audit with another winner, on columns whose long names hardly differ."""

import html
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from services import chromium

import whybox
from whybox.audit.judge import Version
from whybox.audit.settings import AuditSettings
from whybox.pipeline import explaining, judging, preparing, training
from whybox.pipeline.runner import Runner
from whybox.report.charts import specification
from whybox.report.charts.labels import abbreviated
from whybox.report.page import report_html

ALIKE = [f"customer_account_history_rolling_{days}_days_spend_in_all_shops_and_online" for days in (30, 60, 90)]
PLAN = "plan_as_it_is_written_in_the_contract_with_the_customer"
PLANS = [f'Family bundle with television and fibre, tier {tier} of the "old" tariff' for tier in "ABC"]
LABELS = """() => [...document.querySelectorAll(".chart svg")].flatMap(svg => {
    const scale = svg.getBoundingClientRect().width / svg.width.baseVal.value;
    return [...svg.querySelectorAll(".role-axis, .role-legend")].map(guide =>
        [...guide.querySelectorAll(".role-axis-label text, .role-legend-label text")]
            .filter(text => text.getAttribute("opacity") !== "0" && text.firstChild)
            .map(text => [text.firstChild.data, text.querySelector("title")?.textContent,
                          scale * parseFloat(text.getAttribute("font-size"))]));
})"""


def customers(seed, rows=2000):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.normal(5000, 900, rows).round(2) for name in ALIKE})
    table = table.assign(tenure=random.uniform(0, 72, rows).round(3), constructor=random.integers(0, 3, rows))
    table[PLAN] = random.choice(PLANS, rows)
    odds = (36 - table["tenure"]) / 8 + (table[ALIKE[0]] - table[ALIKE[1]]) / 900 + (table[PLAN] == PLANS[1])
    return table.assign(left=np.where(odds + random.logistic(size=rows) > 0, "yes", "no"))


def trained(file, champion=None, **settings):
    config = whybox.Config(data=str(file), target="left", name="churn", **settings)
    return training.train(preparing.split(preparing.validate(preparing.ingest(config, champion=champion))), Runner())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, new = tmp_path_factory.mktemp("readable"), customers(1)
    customers(0).to_csv(folder / "old.csv", index=False)
    new["tenure"] = new["tenure"].where(np.arange(len(new)) % 2 == 0, new["tenure"][::-1].to_numpy())
    new.loc[5:9, "left"] = None  # rows that are left out still count
    new.loc[2] = None
    new.to_csv(folder / "new.csv", index=False)
    old = explaining.with_reference(trained(folder / "old.csv", models=["linear"]))
    state = trained(folder / "new.csv", old.reference.schema, models=["tree"], segments=[PLAN])
    explained, champion = explaining.explain(state, Runner()), Version("churn version 1", old.model, old.reference)
    state = judging.judge(explained, champion)

    def judged_with(audit):
        return judging.judge(replace(explained, config=explained.config.model_copy(update={"audit": audit})), champion)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WHYBOX_HOME", str(folder / "home"))
        (folder / "report.html").write_text(report_html(state.record), "utf-8")
    return SimpleNamespace(record=state.record, table=new, report=folder / "report.html", judged_with=judged_with)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.mark.parametrize("width", [1280, 390])
def test_no_chart_repeats_a_label_or_shrinks_it_and_a_cut_one_is_whole_on_hover(run, browser, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto(run.report.as_uri())
    page.evaluate("document.querySelectorAll('.pane').forEach(pane => pane.hidden = false)")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")  # opens every fold, and draws every chart
    expect(page.locator('.chart[data-state="drawing"]')).to_have_count(0, timeout=120_000)
    assert page.locator('.chart:not([data-state="drawn"])').all_text_contents() == []
    guides = page.evaluate(LABELS)
    assert len(guides) > 150
    for labels in guides:
        assert len({shown for shown, _, _ in labels}) == len(labels), labels
    labels = [label for guide in guides for label in guide]
    assert min(size for _, _, size in labels) > 9
    cut = [(shown, whole) for shown, whole, _ in labels if "…" in shown]
    assert {*ALIKE, *PLANS} <= {whole for _, whole in cut}
    for shown, whole in cut:
        assert re.fullmatch(".*".join(map(re.escape, shown.split("…"))), whole)
        assert re.findall(r" = [\d.]+$", shown) == re.findall(r" = [\d.]+$", whole)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()


def test_a_search_finds_a_features_curve(run, browser):
    page = browser.new_page()
    page.goto(run.report.as_uri())
    effects = page.locator("#effects")
    effects.get_by_role("searchbox").fill("60_DAYS")
    expect(effects.locator("option")).to_have_text([ALIKE[1]])
    expect(effects.locator(".pane:visible svg").first).to_contain_text("60_days")
    effects.get_by_role("searchbox").fill("")
    expect(effects.get_by_label("Pick a feature")).to_have_value(ALIKE[1])
    effects.get_by_label("Pick a feature").select_option(label="tenure")
    expect(effects.locator(".pane:visible svg").first).to_contain_text("tenure")
    page.close()


@given(st.lists(st.text("ab _=…:1東", max_size=60), unique=True, max_size=8), st.text("xy_", max_size=80))
def test_any_labels_stay_apart(endings, start):
    assert len(set(abbreviated([start + ending for ending in endings], 120))) == len(endings)


def test_the_stand_in_is_named_and_its_figure_is_that_of_the_chart(run):
    audit = run.record["audit"]
    (message,) = (check.message for check in audit.checks if check.code == "reliance_lost" and check.severity)
    assert message.startswith("The stand-in (the champion's linear, refitted to the new data) relies less on 'tenure'")
    drawn = pd.DataFrame(specification(audit.evidence["reliance"])["data"]["values"]).set_index(["name", "version"])
    said = [float(figure) for figure in re.findall(r"move by ([\d.]+) percentage points", message)]
    assert said == pytest.approx(100 * drawn["value"]["tenure"][["stand-in", "champion"]].to_numpy(), abs=0.051)


def test_a_row_has_its_number_in_the_file(run):
    for name in ("typical", "borderline", "worst"):
        row = run.record[f"row/{name}"]
        assert float(row.labels[row.features.index("tenure")]) == run.table["tenure"][row.row - 1]
        assert row.row == run.record[f"what_if/{name}"].positions[0] == run.record[f"lime/{name}"].row


def test_the_report_gives_remedies_and_waivers_that_let_the_version_pass(run):
    page = html.unescape(run.report.read_text("utf-8"))
    remedies = [finding.remedy for finding in run.record.findings if not finding.remedy.startswith("None")]
    assert any(finding.severity == "note" for finding in run.record.findings)
    assert all(remedy in page for remedy in remedies)
    section = yaml.safe_load(re.search(r"<pre>(audit:\n  waivers:.*?)</pre>", page, re.DOTALL)[1])["audit"]
    waived = AuditSettings(waivers=[one | {"reason": "meant"} for one in section["waivers"]])
    assert (run.record.verdict, run.judged_with(waived).record.verdict) == ("fail", "pass")


def test_the_folds_of_a_time_split_do_not_blur_the_ranks(tmp_path):
    table = customers(2, 1200).assign(day=np.arange(1200))
    table.loc[:250, "tenure"] = table["tenure"][:251].to_numpy()[::-1]  # the first refit learns little from it
    table.to_csv(tmp_path / "days.csv", index=False)
    state = trained(tmp_path / "days.csv", models=["linear"], split={"time": "day"})
    importance = explaining.explain(state, Runner()).record["importance"]
    ranks = importance.frame().set_index("feature")
    assert ranks.loc["tenure", ["rank_low", "rank_high"]].tolist() == [1, 1]
    assert (ranks["above_noise"] == (ranks["low"] > 0)).all()
    assert "time split" in " ".join(importance.notes)
