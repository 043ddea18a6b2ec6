import pytest

from tests.helpers import tinted_photos, tiny_classifier
from tests.sounds import easy_recordings, tiny_detector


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
