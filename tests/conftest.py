import os

import pytest

from tests.animals import tinted_animals, tiny_cropper, tiny_matcher, white_squares
from tests.helpers import tinted_photos, tiny_classifier
from tests.sounds import easy_recordings, tiny_detector
from tests.videos import flashes, tiny_spotter


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["KAGKERAS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return tinted_photos(tmp_path_factory.mktemp("train"), 48)


@pytest.fixture(scope="session")
def new_photos(tmp_path_factory):
    return tinted_photos(tmp_path_factory.mktemp("test"), 12, seed=1, shape=(30, 21))


@pytest.fixture(scope="session")
def classifier(photos):
    """Shared between tests, so copy it before changing it."""
    return tiny_classifier().fit(photos)


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    return easy_recordings(tmp_path_factory.mktemp("recordings"), 48)


@pytest.fixture(scope="session")
def detector(recordings):
    """Shared between tests, so copy it before changing it."""
    return tiny_detector().fit(recordings)


@pytest.fixture(scope="session")
def herd(tmp_path_factory):
    return tinted_animals(tmp_path_factory.mktemp("herd"), 96, animals=12)


@pytest.fixture(scope="session")
def sightings(tmp_path_factory):
    """The herd's twelve animals, and four others."""
    return tinted_animals(tmp_path_factory.mktemp("sightings"), 48, seed=1, animals=16)


@pytest.fixture(scope="session")
def matcher(herd):
    """Shared between tests, so copy it before changing it."""
    return tiny_matcher(epochs=6).fit(herd)


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    return white_squares(tmp_path_factory.mktemp("squares"), 48)


@pytest.fixture(scope="session")
def cropper(squares):
    """Shared between tests, so copy it before changing it."""
    return tiny_cropper().fit(squares)


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    return flashes(tmp_path_factory.mktemp("clips"), 32)


@pytest.fixture(scope="session")
def spotter(clips):
    """Shared between tests, so copy it before changing it."""
    return tiny_spotter().fit(clips)
