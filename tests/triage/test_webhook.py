import json
import logging
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import SecretStr
from sqlmodel import select

from tests.triage.team import Team
from torchrepro_server.store.bug_tables import BugEvent
from torchrepro_server.webhook import announce


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.messages.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def slack():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.messages, server.status = queue.Queue(), 200
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/secret-part"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def deliver(team, slack):
    """One pass of the chore, which this service does not run by itself."""
    announce(team.harness.database, team.harness.settings.model_copy(update={"webhook_url": SecretStr(slack.url)}))


def let_time_pass(team, span):
    with team.harness.database.write() as session:
        for event in session.exec(select(BugEvent)):
            event.at -= span
            event.announce_at = event.announce_at and event.announce_at - span


def test_the_service_announces_new_and_regressed_bugs_and_nothing_else(make_harness, slack):
    team = Team(make_harness(webhook_url=slack.url, public_url="https://repro.example/"))
    bug_id = team.hit(issue_title="Inductor fails on sin")["bug_id"]
    team.hit()
    team.patch(bug_id, state="fixed")
    team.hit()
    new, regressed = (slack.messages.get(timeout=60)["text"] for _ in range(2))
    assert new.startswith(f"New bug {bug_id} (crash, inductor): Inductor fails on sin\n")
    assert new.endswith(f"\nhttps://repro.example/bugs/{bug_id}")
    assert regressed.startswith(f"Regressed bug {bug_id} ")
    assert "on default (torch 2.13.0+cpu)" in regressed


def test_a_title_cannot_call_the_channel(team, slack):
    team.hit(issue_title="<!channel> <https://a.example|here> & *bold*\x1b[2J")
    deliver(team, slack)
    message = slack.messages.get_nowait()
    assert "&lt;!channel&gt; &lt;https://a.example|here&gt; &amp; *bold*\\x1b[2J" in message["text"]
    assert message["mrkdwn"] is False


def test_a_refused_message_is_tried_later_and_its_address_stays_out_of_the_log(team, slack, caplog):
    caplog.set_level(logging.INFO)
    team.hit()
    slack.status = 500
    deliver(team, slack)
    deliver(team, slack)
    assert slack.messages.qsize() == 1
    slack.status = 200
    for _ in range(2):
        let_time_pass(team, timedelta(hours=1))
        deliver(team, slack)
    assert slack.messages.qsize() == 2
    assert "status 500" in caplog.text
    assert "secret-part" not in caplog.text


def test_old_news_is_dropped(team, slack):
    team.hit()
    let_time_pass(team, timedelta(days=2))
    deliver(team, slack)
    assert slack.messages.empty()


def test_several_processes_announce_each_bug_once(each_team, slack):
    for name in "abcdef":
        each_team.hit(name)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: deliver(each_team, slack), range(4)))
    texts = [message["text"] for message in slack.messages.queue]
    assert len(texts) == len(set(texts)) == 6
