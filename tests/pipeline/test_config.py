import shutil
from pathlib import Path

import pytest
from commands import loans, saved

import whybox.conf
from whybox.config import Config, load_config
from whybox.errors import InputError

PLAIN = """data: données.csv
target: repaid
positive_class: Yes
models: [linear, {name: tree, params: {ccp_alpha: 1e-3}}]
"""


def written(tmp_path, text, encoding="utf-8"):
    (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
    return tmp_path / "c.yaml"


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_a_config_reads_the_same_however_it_is_saved(tmp_path, encoding, line_end):
    config = load_config(written(tmp_path, PLAIN.replace("\n", line_end), encoding))
    assert (config.data, config.positive_class) == (str(tmp_path / "données.csv"), "Yes")
    assert config.models[1].params == {"ccp_alpha": 0.001}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no settings"),
        ("data: a.csv", "`target` is required"),
        (PLAIN + "modles: []", "Did you mean 'models'"),
        (PLAIN + "split: {fold_s: 3}", "in `split`, unknown key 'fold_s'. Did you mean 'folds'"),
        (PLAIN + "seed: many", "in `seed`.*'many'"),
        (PLAIN + "target: other", "line 5.*duplicate key"),
        (PLAIN + "format_version: 2", "format_version"),
        (PLAIN + "name: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (PLAIN + "#" * 1_000_001, "larger than"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases"),
        ("a: " + "[" * 5000, "not valid YAML"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_broken_config_names_the_place_and_the_remedy(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_config(written(tmp_path, text))


def test_another_encoding_is_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        load_config(written(tmp_path, PLAIN, "cp1252"))


def test_the_stored_config_opens_again_and_has_no_password(tmp_path):
    config = load_config(
        written(tmp_path, PLAIN + "audit: {waivers: [{code: score_dropped, reason: ok, expires: 2030-01-01}]}")
    )
    assert load_config(written(tmp_path, config.to_yaml())).to_yaml() == config.to_yaml()
    remote = Config(data="ftp://me:hunter2@127.0.0.1/a.csv", target="y")
    assert "hunter2" in remote.data
    assert "hunter2" not in remote.to_yaml() + remote.model_dump_json()


@pytest.mark.parametrize("name", ["policy.yaml", "search.yaml", "database.yaml"])
def test_the_examples_run(cli, monkeypatch, name):
    saved(loans())
    loans().to_sql("loans", "sqlite:///loans.db", index=False)
    monkeypatch.setenv("WHYBOX_SOURCE_URL", "sqlite:///loans.db")
    done = cli("audit", shutil.copy(Path(whybox.conf.__file__).with_name(name), "."), "--first-champion", "--json")
    assert done.json["promoted"]
    assert "candidate_failed" not in done.codes()
