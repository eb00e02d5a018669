import pytest

from tests.support.scripted_paper import PaperDesk


@pytest.fixture
def desk(request, tmp_path):
    with PaperDesk(tmp_path, **getattr(request, "param", {})) as desk:
        yield desk


@pytest.fixture
def holding(desk):
    desk.buy("AAA")
    return desk


@pytest.fixture
def resting(desk):
    [card] = desk.ask("AAA")
    desk.answer(card)
    desk.at("10:01", AAA=100.5).tick()
    return desk
