import io

import pandas as pd
import pyarrow.parquet as pq
import pytest

from semdist.errors import SemdistError
from semdist.files.frames import as_parquet, as_tsv
from semdist.files.tables import read_rows


def cells(data):
    return [row.cells for row in read_rows("pairs.csv", data, lambda _: 0).rows]


def test_a_comment_is_skipped_and_a_quoted_text_is_kept():
    data = b'# pairs, raters, 2002\nowl,hawk,7\n# birds\n"# 1 fan",admirer,6\n'
    assert cells(data) == [["owl", "hawk", "7"], ["# 1 fan", "admirer", "6"]]


def test_a_full_row_that_starts_like_a_comment_is_refused():
    with pytest.raises(SemdistError, match=r"pairs\.csv, line 2: .* like a comment"):
        cells(b"owl,hawk,7\n# 1 fan,admirer,6\n")


def test_no_row_of_a_dataframe_is_a_comment():
    frame = pd.DataFrame([["owl", "hawk", 7], ["# 1 fan", "admirer", 6]])
    assert cells(as_tsv(frame)) == frame.astype(str).to_numpy().tolist()


def test_a_dataframes_periods_are_saved_as_their_names():
    frame = pd.DataFrame({"text": ["owl"], "month": pd.PeriodIndex(["2020-03"], freq="M")})
    assert pq.read_table(io.BytesIO(as_parquet(frame)))["month"].to_pylist() == ["2020-03"]
