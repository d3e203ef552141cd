"""The Python client, on a local and on a remote federation."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import veilboost
from tests.servers import HUB, PARAMS
from veilboost import Dataset


@pytest.fixture(scope="module")
def model(federation, people):
    tables = {party: pd.DataFrame(table) for party, table in people.tables.items()}
    return federation.train(tables, PARAMS, label="y", name="people", progress=False)


@pytest.fixture
def remote(cluster):
    with veilboost.RemoteFederation(cluster.grpc, cluster.token, config=cluster.path("bank")) as connected:
        yield connected


def test_pandas_scores_equal_xgboost_in_the_label_partys_order(model, frames, people):
    scores = model.predict(frames)
    assert scores.index.name == "id" and scores.index.tolist() == frames["bank"]["id"].tolist()
    assert scores["score"].to_dict() == pytest.approx(people.xgboost_scores(), abs=1e-4)


def test_polars_in_gives_polars_out_and_an_unmatched_row_has_no_score(model, people):
    tables = {party: pl.DataFrame(table) for party, table in people.tables.items()}
    tables["telco"] = tables["telco"].lazy().filter(pl.col("id") != "person-7")
    scores = dict(model.predict(tables).iter_rows())
    expected = people.xgboost_scores()
    del expected["person-7"]
    assert scores.pop("person-7") is None
    assert scores == pytest.approx(expected, abs=1e-4)


def test_whole_number_ids_in_the_index_come_back_as_they_were(model, frames, people):
    tables = {
        party: frame.assign(id=frame["id"].str.removeprefix("person-").astype(int)).set_index("id")
        for party, frame in frames.items()
    }
    scores = model.predict(tables)
    assert scores.index.equals(tables["bank"].index)
    assert scores.loc[5, "score"] == pytest.approx(people.xgboost_scores()["person-5"], abs=1e-4)


def test_online_scores_equal_batch_scores(model, frames):
    batch = model.predict(frames)["score"]
    with model.online(frames) as scorer:
        first, stranger = scorer.lookup(["person-3", "nobody"])
        model.predict(frames)  # another job's tidying must leave the scorer's tables alone
        (again,) = scorer.lookup("person-3")
    assert first.scores["score"] == pytest.approx(batch["person-3"], abs=1e-6)
    assert again.scores == pytest.approx(first.scores, abs=1e-6)
    assert not stranger.matched


def test_only_text_and_numbers_are_ids(model, frames):
    with model.online(frames) as scorer:
        for wrong in (
            {"id": "person-3"},
            [{"id": "person-3"}],
            [["person-3"]],
            [None],
            True,
            b"3",
            frames["bank"],
        ):
            with pytest.raises(veilboost.InputError, match="an ID is text or a number"):
                scorer.lookup(wrong)
        assert [row.id for row in scorer.lookup(np.array([3, 4]))] == ["3", "4"]


def test_rows_in_a_lookup_need_no_table_of_the_label_party(model, frames):
    frames["bank"] = frames["bank"].head(3).astype({"bank_first": "Int64"})
    frames["bank"].loc[1, "bank_first"] = pd.NA
    expected, bank = model.predict(frames)["score"].to_dict(), frames.pop("bank").drop(columns="y")
    dicts = bank.astype({"bank_first": float}).to_dict("records")
    with model.online(frames) as scorer:
        for rows in (bank, bank.set_index("id"), dicts, pl.DataFrame(dicts)):
            scores = {row.id: row.scores["score"] for row in scorer.lookup(rows=rows)}
            assert scores == pytest.approx(expected, abs=1e-6)
        with pytest.raises(veilboost.InputError, match="a dict of columns"):
            scorer.lookup(rows=["person-3"])


def test_continued_training_takes_the_parameters_and_settings_of_its_model(federation, model, frames, people):
    longer = federation.train(frames, rounds=2, continue_from="people", progress=False)
    assert (longer.rounds, federation.model("people").rounds) == (5, 3)
    expected = people.xgboost_scores({"rounds": 5})
    assert longer.predict(frames)["score"].to_dict() == pytest.approx(expected, abs=1e-4)
    longer.delete()
    assert longer.id not in [one.id for one in federation.models()]


def test_scale_pos_weight_goes_to_the_label_party_alone(federation, frames, people):
    weighted = federation.train(frames, PARAMS | {"scale_pos_weight": 3}, label="y", progress=False)
    expected = people.xgboost_scores({"scale_pos_weight": 3})
    assert weighted.predict(frames)["score"].to_dict() == pytest.approx(expected, abs=1e-4)
    assert "scale_pos_weight" not in weighted.job.model_dump_json()


CODE = np.arange(120) % 3


@pytest.mark.parametrize(
    "telco",
    [
        pd.DataFrame({"code": pd.Categorical(CODE)}).rename_axis("ID"),
        pd.DataFrame({"id": range(120), "code": pd.cut(CODE, 3)}),
        pd.DataFrame({"id": range(120), "code": pd.arrays.SparseArray(CODE % 2)}),
        pd.DataFrame({"id": range(120), "code": pd.period_range("2020-01", periods=2, freq="M")[CODE % 2]}),
        pl.DataFrame({"id": range(120), "code": pl.Series(CODE.astype(str), dtype=pl.Categorical)}),
    ],
    ids=["categories of numbers", "intervals", "sparse", "periods", "polars categories"],
)
def test_a_frames_own_types_decide_how_a_column_splits(federation, telco):
    tables = {"bank": Dataset(pd.DataFrame({"id": range(120), "y": CODE == 1}), label="y"), "telco": telco}
    stump = federation.train(
        tables, {"objective": "binary:logistic", "max_depth": 1}, rounds=1, progress=False
    )
    scores = stump.predict(tables)["score"]
    assert scores[0] == pytest.approx(scores[2], abs=1e-6) and scores[1] > scores[0] + 0.1
    assert stump.split_counts()["telco"] == {"code": 1}
    assert stump.classes == ("false", "true")


def test_no_copy_of_a_frame_outlasts_its_job(federation, model, frames):
    model.predict(frames)
    with pytest.raises(veilboost.DataError):
        federation.train(frames, PARAMS, label="absent", progress=False)
    assert not list(federation.folder.rglob("*.parquet"))
    assert not list(federation.folder.rglob("scores.*"))


def test_progress_sees_the_estimate_and_ctrl_c_cancels_a_job_that_can_be_resumed(federation, frames, people):
    seen = []

    def interrupt(job):
        seen.append(job)
        if job.rounds_done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        federation.train(frames, PARAMS | {"rounds": 20}, label="y", progress=interrupt)
    assert seen[-1].estimate.traffic_bytes > 0
    assert federation.job(seen[-1]).state == "cancelled"
    resumed = federation.model(federation.wait(federation.resume(seen[-1]), progress=False).id)
    expected = people.xgboost_scores({"rounds": 20})
    assert resumed.predict(frames)["score"].to_dict() == pytest.approx(expected, abs=1e-4)


def test_a_data_error_names_the_owner_the_column_and_no_temporary_file(federation, frames):
    frames["telco"] = pd.concat([frames["telco"], frames["telco"].head(1)])
    with pytest.raises(veilboost.DataError, match=frames["telco"]["id"].iloc[0]) as raised:
        federation.train(frames, PARAMS, label="y", progress=False)
    assert raised.value.party == "telco" and ".parquet" not in str(raised.value)


@pytest.mark.parametrize(
    ("change", "params", "options", "message"),
    [
        ({}, {"max_dept": 3}, {}, "nearest is 'max_depth'"),
        ({}, {}, {"max_depth": 3}, "go in `params`"),
        ({}, {"rounds": 3}, {"rounds": 4}, "set twice"),
        ({}, {}, {"label_party": "shop"}, "has no data set"),
        ({"telco": np.zeros((3, 2))}, {}, {}, "telco's table is a ndarray"),
        ({"../up": "file.csv"}, {}, {}, "is not a name"),
        ({"coordinator": "file.csv"}, {}, {}, "cannot be called"),
        ({"Bank": "file.csv"}, {}, {}, "letter case"),
        ({"telco": Dataset("file.csv", lable="y")}, {}, {}, "lable"),
        ({"telco": pd.DataFrame([[1, 2, 3]], columns=["id", "a", "A"])}, {}, {}, "several columns named 'a'"),
    ],
)
def test_bad_input_is_a_value_error_that_names_the_cause(
    federation, frames, change, params, options, message
):
    with pytest.raises(ValueError, match=message) as raised:
        federation.train(frames | change, params, label="y", progress=False, **options)
    assert isinstance(raised.value, veilboost.VeilboostError)


def test_scoring_needs_exactly_the_models_parties(model, frames):
    with pytest.raises(veilboost.InputError, match="each of bank, telco"):
        model.predict({"bank": frames["bank"]})


def test_a_remote_federation_takes_the_same_calls(remote, cluster, trained):
    tables = dict.fromkeys(cluster.parties, "people")
    assert remote.estimate(tables, PARAMS).rows == 400
    model = remote.model("shared")
    with cluster.policy("bank", release_scores=False):
        scores = model.predict(tables, frame="polars")
    assert dict(scores.iter_rows()) == pytest.approx(cluster.people.xgboost_scores(), abs=1e-4)
    assert list(model.split_counts()) == ["bank"]


def test_remote_errors_have_names(remote, cluster, trained, frames):
    tables = dict.fromkeys(cluster.parties, "people")
    card = cluster.config(HUB).cards / f"{HUB}.card"
    with pytest.raises(veilboost.NotFoundError):
        remote.model("absent")
    with pytest.raises(veilboost.InputError, match="its own config"):
        remote.train(frames)
    with pytest.raises(veilboost.InputError, match="label party's config"):
        remote.train(tables, {"scale_pos_weight": 2})
    with (
        veilboost.RemoteFederation(cluster.grpc, "wrong", card=card) as stranger,
        pytest.raises(veilboost.RefusedError),
    ):
        stranger.models()
    with cluster.policy("telco", max_jobs=0), pytest.raises(veilboost.RefusedError) as raised:
        remote.train(tables, PARAMS, progress=False)
    assert raised.value.party == "telco" and remote.job(raised.value.job).state == "failed"
