"""Learn events from labelled videos, list them in new ones, and cut a clip of the surest.

python examples/events.py events.csv matches/ output/
"""

import sys
from pathlib import Path

import kagkeras

table, videos, output = map(Path, sys.argv[1:])

model = kagkeras.FrameEventDetector(random_state=0).fit(kagkeras.read_table(table))
model.save(output / "events.kagkeras")

events = model.predict(videos)
kagkeras.write_table(events, output / "events.csv")
print(kagkeras.events.cut_clips(events.nlargest(5, "score"), output / "clips").to_string())
