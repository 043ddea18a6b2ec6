"""Cassava Leaf Disease Classification, from Kaggle's folder to a submission.

python examples/kaggle/cassava.py FOLDER submission.csv [cassava_16th]
"""

import sys
from pathlib import Path

import pandas as pd

import kagkeras

folder, submission = map(Path, sys.argv[1:3])
recipe = getattr(kagkeras.recipes, (sys.argv[3:] or ["cassava_7th"])[0])

train = pd.read_csv(folder / "train.csv")
model = recipe().fit([folder / "train_images" / name for name in train["image_id"]], train["label"])

test = pd.read_csv(folder / "sample_submission.csv")
test["label"] = model.predict([folder / "test_images" / name for name in test["image_id"]])
test.to_csv(submission, index=False)
