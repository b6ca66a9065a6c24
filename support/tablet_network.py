"""A tablet and a rig on one network, as two network namespaces that have no route to anywhere else.

test_review.py starts `tablet DIRECTORY` in a namespace of its own. That starts `rig DIRECTORY` in a second one, joins
the two by a veth link, rates V01's first clip in Chromium, and prints what else it could open as JSON.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

from support.two_rigs import NEIGHBOUR_ADDRESS, RIG_ADDRESS, configure_interface

VALENCE = 7
AROUSAL = 2


def run_rig(study_directory):
    print("ready", flush=True)
    input()
    configure_interface("rig0", RIG_ADDRESS)
    os.execv(sys.executable, [sys.executable, "-m", "takeover", "review", study_directory, "V01", "--tablet"])


def use_tablet(experimenter_url, rating_url):
    from playwright.sync_api import expect, sync_playwright

    from support.browser import TABLET, open_page, rate_clip

    errors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = open_page(browser, rating_url, TABLET, errors)
        page.get_by_role("button", name="Start").tap()
        rate_clip(page, 0, VALENCE, AROUSAL)
        expect(page.locator("#position")).to_have_attribute("value", "1")  # Next waits until the ratings are stored.
        origin = f"http://{urlsplit(rating_url).netloc}"
        refusals = [
            (page.goto(f"{origin}{path}").status, page.locator("p").inner_text())
            for path in ("/", urlsplit(experimenter_url).path, "/t/wrong/review/")
        ]
    return {"rating_url": rating_url, "refusals": refusals, "errors": errors}


def run_tablet(study_directory):
    command = ["unshare", "--net", sys.executable, "-m", "support.tablet_network", "rig", study_directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as rig:
        try:
            rig.stdout.readline()
            subprocess.run(f"ip link add tablet0 type veth peer name rig0 netns {rig.pid}".split(), check=True)
            configure_interface("tablet0", NEIGHBOUR_ADDRESS)
            print(file=rig.stdin, flush=True)
            _, rating_url, experimenter_url = re.findall(r"http://\S+", rig.stdout.readline() + rig.stdout.readline())
            print(json.dumps(use_tablet(experimenter_url, rating_url)))
        finally:
            rig.kill()


if __name__ == "__main__":
    if sys.argv[1] == "rig":
        run_rig(sys.argv[2])
    else:
        run_tablet(sys.argv[2])
