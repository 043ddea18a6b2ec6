"""Draw the README's picture from generated data: python docs/make_picture.py"""

import tempfile
from pathlib import Path

import kagkeras

with tempfile.TemporaryDirectory() as folder:
    train = kagkeras.datasets.make_leaves(folder, 480, noise=0.2, random_state=0)
    model = kagkeras.NoisyLeafClassifier(random_state=0).fit(train)
    figure = kagkeras.plots.doubtful_labels(model.label_issues_, count=4)
figure.savefig(Path(__file__).with_name("doubtful_labels.jpg"), dpi=100)
