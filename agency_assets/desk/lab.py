"""Lab: try an expression, read the attribution, compare variants, and see what has been tried."""

from fastapi import APIRouter, HTTPException, Response

from agency_assets.desk.cache import looks_of, policy_hash_of, trials_of
from agency_assets.desk.paging import page_of
from agency_assets.desk.request import CurrentRequest
from agency_assets.lab.questions import MAX_CHARACTERS, Kind, Question, last_answer

routes = APIRouter()
_TASKS: dict[Kind, str] = {"signal": "The signal study", "attribution": "The attribution", "compare": "The comparison"}


def _kind(name: str) -> Kind:
    for kind in _TASKS:
        if kind == name:
            return kind
    raise HTTPException(404)


@routes.get("/lab/trials")
def trials(request: CurrentRequest, page: int = 1) -> Response:
    return request.page("desk/lab_trials.html", page=page_of(trials_of(request.home), page))


@routes.get("/lab/looks")
def looks(request: CurrentRequest, page: int = 1) -> Response:
    return request.page("desk/lab_looks.html", page=page_of(looks_of(request.home), page))


@routes.get("/lab")
@routes.get("/lab/{name}")
def lab(request: CurrentRequest, name: str = "signal") -> Response:
    kind, task, answer, is_outdated = _kind(name), request.desk.lab, None, False
    with request.part():
        answer = last_answer(request.home, kind)
        is_outdated = answer is not None and answer.policy_hash != policy_hash_of(request.home)
    return request.page(
        "desk/lab.html",
        question=request.desk.questions.get(kind) or (answer.question if answer else Question(kind=kind)),
        answer=answer,
        is_outdated=is_outdated,
        shows_task=task.state == "running" or (task.state, task.title) == ("failed", _TASKS[kind]),
        longest=MAX_CHARACTERS,
    )


@routes.post("/lab/{name}")
def ask(request: CurrentRequest, name: str) -> Response:
    kind, typed = _kind(name), {one: request.field(one) for one in ("text", "first", "last")}
    question = request.desk.questions[kind] = Question(kind=kind, is_broad=bool(request.field("broad")), **typed)

    def start() -> str:
        question.check(request.home)
        request.desk.lab.start(request.home, _TASKS[kind], "lab", question.model_dump_json())
        return "It has started. You can leave this page meanwhile."

    return request.act(start, f"/lab/{kind}")
