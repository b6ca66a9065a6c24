"""The participant's pages of a visit whose state a test sets, without the simulation and the console."""

from takeover.common.web import create_app
from takeover.experiment.console.tablet_routes import add_tablet_routes
from takeover.experiment.realtime.commands import TabletActivity
from takeover.review.participant_routes import add_participant_routes
from takeover.workflows.context import open_study

TOKEN = "secret"
TABLET_PATH = f"/t/{TOKEN}/"


class FakeVisit:
    """`commands` collects what the tablet sends to the simulation."""

    def __init__(self, study_directory, participant):
        self.config = open_study(study_directory).session_config
        self.participant = participant
        self.directory = study_directory / "raw" / participant
        self.commands = []
        self.get_video_errors = None
        self.state = None
        self.set_step("rig")

    def set_step(self, name, **changes):
        """Replace the state. `changes` are keys of `ConsoleState`."""
        self.state = {
            "step": {"name": name},
            "tablet_page": "wait",
            "surveys": [],
            "trial_surveys": [],
            "run": "run-001",
            "rating": None,
            "finished": False,
            "paused": False,
            "drive": None,
        } | changes

    def set_task(self, ndrt, paused=False):
        self.set_step("main", drive={"ndrt": ndrt}, paused=paused)

    def list_actions(self):
        return [command.action for command in self.commands if isinstance(command, TabletActivity)]

    def create_app(self):
        app = create_app(TOKEN)
        prefix = TABLET_PATH.rstrip("/")
        add_participant_routes(app, f"{prefix}/review", self.config.study, self.participant)
        self.get_video_errors = add_tablet_routes(
            app, prefix, self.config, self.participant, lambda: self.state, self.commands.append
        )
        return app
