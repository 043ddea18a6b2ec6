"""BirdCLEF 2021, from Kaggle's folder to a submission.

python examples/kaggle/birdclef.py FOLDER submission.csv
"""

import re
import sys
from pathlib import Path

import pandas as pd

import kagkeras

folder, submission = map(Path, sys.argv[1:])


def with_site(table: pd.DataFrame) -> pd.DataFrame:
    """A soundscape is named id_site_date.ogg, and a text file gives each site's place."""
    places = []
    for path in table["path"]:
        _, site, date = Path(path).stem.split("_")
        text = (folder / f"test_soundscapes/{site}_recording_location.txt").read_text()
        places.append([*re.findall(r"(?:Latitude|Longitude):\s*(\S+)", text), date])
    return table.join(pd.DataFrame(places, table.index, ["latitude", "longitude", "date"]))


train = pd.read_csv(folder / "train_metadata.csv").rename(columns={"primary_label": "label"})
train["path"] = [
    folder / "train_short_audio" / a / b for a, b in train[["label", "filename"]].values
]
model = kagkeras.recipes.birdclef_49th().fit(train)

labelled = folder / "train_soundscape_labels.csv"
model.tune(with_site(kagkeras.birds.read_birdclef(labelled, folder / "train_soundscapes")))

test = with_site(pd.DataFrame({"path": sorted(folder.glob("test_soundscapes/*.ogg"))}))
scores = model.predict_scores(test)
kagkeras.birds.write_birdclef(model.postprocess(scores, test), scores, submission)
