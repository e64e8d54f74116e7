import csv
import io

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bum_jax.data import open_data, write_csv
from bum_jax.data.csv_cells import read_labels, read_text
from tests.data.ordinary_files import write_pictures


def written(header, rows):
    file = io.StringIO()
    write_csv(file, header, iter(rows))
    return file.getvalue()


def test_formulas_become_text_and_numbers_stay_numbers():
    rows = [["=A1.png", "@cat", np.float32(-0.5), "-1.000"], ["b.png", "7", 1e-9, "+x"]]
    assert written(["path", "label", "a", "=b"], rows) == (
        "path,label,a,'=b\n'=A1.png,'@cat,-0.5,-1.000\nb.png,7,1e-09,'+x\n"
    )


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("=+-@'\",;\t\r\n .013aé", min_size=1, max_size=5), min_size=1))
def test_any_name_reads_back(names):
    text = written(["path", "label"], zip(names, names, strict=True))
    _, *rows = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row)
    assert [read_text(path) for path, _ in rows] == names
    assert read_labels([label for _, label in rows]) == names


def test_open_data_reads_our_csv_back(here):
    paths = ["=1.png", "'-2.png", " a;b.png", 'c,"d".png', "e\r\n\nf.png", "'90s.png"]
    names = ["-1", "3.0", "+ve ", "007", "a\tb", "'90s"]
    write_pictures(here, *paths)
    (here / "out").mkdir()
    text = written(["path", "label", "entropy"], zip(paths, names, range(6), strict=True))
    (here / "out/rows.csv").write_bytes(text.encode())
    dataset = open_data("out/rows.csv")
    assert dataset.paths == paths
    assert [dataset.classes[label] for label in dataset.labels] == names
