"""Happywhale, from Kaggle's folder to a submission.

python examples/kaggle/happywhale.py FOLDER submission.csv boxes.csv

The competition has no boxes. Give some for the croppers to learn from: a table with image,
body_x_min, body_y_min, body_x_max, body_y_max, and the same four for fin.
"""

import sys
from pathlib import Path

import pandas as pd

import kagkeras

folder, submission, boxes = map(Path, sys.argv[1:])

train = kagkeras.individuals.read_happywhale(folder / "train.csv")
train["image"] = [Path(path).name for path in train["path"]]
train = train.join(pd.read_csv(boxes, index_col="image"), on="image")
model = kagkeras.recipes.happywhale_14th(unlabelled=folder / "test_images").fit(train)

kagkeras.individuals.write_happywhale(model.predict_top(folder / "test_images"), submission)
