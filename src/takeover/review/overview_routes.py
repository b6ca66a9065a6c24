"""The routes of the experimenter's overview page."""

from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

import segno
from fastapi import FastAPI, HTTPException
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

from takeover.experiment.config.session_config import SessionConfig
from takeover.labeling.settings import LabelingSettings
from takeover.review.overview import Overview, build_overview
from takeover.review.overview_cache import SummaryCache

QR_CODE_SCALE = 6


class NetworkLink(BaseModel):
    url: str
    qr_code: str  # a data URI


class RatingLinks(BaseModel):
    local_url: str
    network_links: list[NetworkLink]  # empty without --tablet


def add_overview_routes(app: FastAPI, config: SessionConfig, list_rating_urls: Callable[[str], list[str]]) -> None:
    """Serve the overview at the root path. Add all other routes first.

    Args:
        list_rating_urls: Returns the URLs of a participant's rating page, loopback first.
    """
    study = config.study
    cache = SummaryCache(study, study.parse_section("labeling", LabelingSettings))
    cache.load_stored_labels()

    @app.get("/api/overview")
    def get_overview() -> Overview:
        return build_overview(config, cache)

    @app.get("/api/participants/{participant}/links")
    def get_rating_links(participant: str) -> RatingLinks:
        if not study.list_runs(participant):
            raise HTTPException(HTTPStatus.NOT_FOUND, f"The study has no participant {participant}.")
        local_url, *network_urls = list_rating_urls(participant)
        network_links = [
            NetworkLink(url=url, qr_code=segno.make(url).svg_data_uri(scale=QR_CODE_SCALE)) for url in network_urls
        ]
        return RatingLinks(local_url=local_url, network_links=network_links)

    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static" / "overview", html=True))
