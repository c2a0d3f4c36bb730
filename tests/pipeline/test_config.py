import shutil
from pathlib import Path

import pytest
from commands import loans, saved

import whybox.conf
from whybox.config import Config, load_config, make_config
from whybox.core.errors import InputError
from whybox.system.secrets import redact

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
        (PLAIN + "format_version: 3", "format_version"),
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


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://host/x.csv?key=SECRET", "https://host/x.csv?key=***"),
        ("https://host/x.csv?code=SECRET&page=2&sv=SECRET;1", "https://host/x.csv?code=***&page=2&sv=***"),
        ("https://host/x.csv?SECRET", "https://host/x.csv?***"),
        ("https://host/x.csv?U0VDUkVUIHRva2VuIQ==", "https://host/x.csv?***"),
        ("zip://a.csv::https://host/x.zip?k=SECRET", "zip://a.csv::https://host/x.zip?k=***"),
        ("s3://bucket/part-?.csv", "s3://bucket/part-?.csv"),
    ],
)
def test_the_stored_config_has_no_query_value_of_a_url(given, shown):
    config = Config(data=given, target="y", reference_rows=given, split={"test_data": given})
    stored = config.model_dump(mode="json")
    assert [stored["data"], stored["reference_rows"], stored["split"]["test_data"]] == [shown] * 3
    assert redact(f"Cannot read '{given}': gone.") == f"Cannot read '{shown}': gone."


def test_the_stored_config_hides_parameters_by_their_names_and_nothing_else(tmp_path):
    secret = {"api_key": "a", "apiKey": "b", "hf_token": "c", "DB_PASSWORD": 12345678, "clientSecret": "d"}
    plain = {"token_pattern": "w+", "max_token": 512, "tokenizer": "words", "monkey": "e", "use_auth": True}
    params = secret | plain | {"headers": {"Authorization": "Bearer f"}, "url": "https://host/?q=g"}
    model = {"name": "lightgbm", "params": params, "search": {"key": ["h", "i"]}}
    config = Config(data="a.csv", target="y", columns={"token": "categorical"}, models=[model])
    stored = load_config(written(tmp_path, config.to_yaml()))
    hidden = dict.fromkeys(secret, "***") | {"headers": {"Authorization": "***"}, "url": "https://host/?q=***"}
    assert (stored.models[0].params, stored.models[0].search) == (plain | hidden, {"key": ["***", "***"]})
    assert stored.columns == config.columns
    with pytest.raises(InputError, match=r"should be a valid list, not '\*\*\*'"):
        load_config(written(tmp_path, "data: a\ntarget: y\nmodels: [{name: tree, search: {api_key: SECRET}}]"))


@pytest.mark.parametrize("name", ["policy.yaml", "search.yaml", "database.yaml"])
def test_the_examples_run(cli, monkeypatch, name):
    saved(loans())
    loans().to_sql("loans", "sqlite:///loans.db", index=False)
    monkeypatch.setenv("WHYBOX_SOURCE_URL", "sqlite:///loans.db")
    done = cli("audit", shutil.copy(Path(whybox.conf.__file__).with_name(name), "."), "--first-champion", "--json")
    assert done.json["promoted"]
    assert "candidate_failed" not in done.codes()


def test_rows_without_names_are_refused_in_one_sentence():
    with pytest.raises(InputError, match=r"in `trained_on`, rows cannot be read from a list. Give .* DataFrame.$"):
        make_config({"data": "a.csv", "target": "y", "trained_on": [[1, 2]]})
