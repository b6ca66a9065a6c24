"""The application of `takeover review`: the overview, each trial's page, and each participant's rating page."""

from collections.abc import Sequence
from http import HTTPStatus
from urllib.parse import urlencode

from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import RedirectResponse
from starlette.types import Receive, Scope, Send

from takeover.common.links import LinkStore
from takeover.common.web import create_app, create_sub_app
from takeover.experiment.config.session_config import SessionConfig
from takeover.review.experimenter_routes import add_experimenter_routes
from takeover.review.overview_routes import add_overview_routes
from takeover.review.participant_routes import add_participant_routes
from takeover.study.directory import Study

RATING_PREFIX = "/review"
STUDY_ID_LENGTH = 8


class ReviewLinks:
    """The URLs of a study's review. `origins` are the server's addresses, loopback first."""

    def __init__(self, study: Study, origins: Sequence[str]) -> None:
        self.store = LinkStore(study.directory, "review")
        self._origins = origins
        # The path identifies the study, so that an old tab cannot write to another study on the same port.
        self.experimenter_path = f"/study/{self.store.get_token(None)[:STUDY_ID_LENGTH]}"

    def get_overview_url(self) -> str:
        return f"{self._origins[0]}{self.experimenter_path}/"

    def get_trial_url(self, participant: str) -> str:
        """Return the URL of the experimenter's page for the participant's first trial."""
        return f"{self.get_overview_url()}trial/?{urlencode({'participant': participant})}"

    def list_rating_urls(self, participant: str) -> list[str]:
        """Return the URL of the participant's rating page at each origin."""
        token = self.store.get_token(participant)
        return [f"{origin}/t/{token}{RATING_PREFIX}/" for origin in self._origins]


class _RatingRouter:
    """An ASGI application that passes a request to the rating page of the participant who owns its token."""

    def __init__(self, study: Study, store: LinkStore) -> None:
        self._study = study
        self._store = store
        self._apps_by_token: dict[str, FastAPI] = {}

    def resolve_token(self, token: str) -> bool:
        """Return whether `token` is valid, and create its participant's application on first use."""
        if token not in self._apps_by_token:
            participant = self._store.find_participant(token)
            if participant is None or not self._study.list_runs(participant):
                return False
            app = create_sub_app()
            add_participant_routes(app, RATING_PREFIX, self._study, participant)
            self._apps_by_token[token] = app
        return True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._apps_by_token[scope["path_params"]["token"]](scope, receive, send)


def create_review_app(config: SessionConfig, links: ReviewLinks) -> FastAPI:
    """Return the application that serves the URLs of `links`."""
    rating_router = _RatingRouter(config.study, links.store)
    app = create_app(rating_router.resolve_token)
    app.mount("/t/{token}", rating_router)

    experimenter_app = create_sub_app()
    add_experimenter_routes(experimenter_app, config.study)
    add_overview_routes(experimenter_app, config, links.list_rating_urls)
    app.mount(links.experimenter_path, experimenter_app)

    @app.get("/")
    def redirect_to_overview() -> Response:
        return RedirectResponse(f"{links.experimenter_path}/")

    @app.api_route("/study/{study_id}/{path:path}", methods=["GET", "POST"])
    def reject_other_study() -> None:
        raise HTTPException(
            HTTPStatus.NOT_FOUND,
            f"This page belongs to another study than {config.study.directory}, which is now served on its port. "
            "Open the address that `takeover review` printed.",
        )

    return app
