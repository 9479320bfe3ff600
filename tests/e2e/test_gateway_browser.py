"""Previews in Chromium: links work, and a guest's page can use nothing but its own origin."""

import json

import pytest

from browser import Browser
from gateway.previews import Preview, start_servers
from gateway.rig import Gateway, new_key
from harness import wait_until

# Under it, previews are one site, as they are under a real domain.
DOMAIN = "previews.localhost"


@pytest.fixture(scope="module")
def gateway(daemon):
    key = new_key(daemon, "root", "--role", "admin")
    with Gateway(daemon, key, "--preview-domain", DOMAIN) as running:
        yield running


@pytest.fixture(scope="module")
def guest(daemon):
    name = daemon.create()
    start_servers(daemon, name, 3000, 3001)
    return daemon.ctl_json("show", name)["id"]


@pytest.fixture(scope="module")
def browser():
    with Browser() as running:
        yield running


def wait_for_page(browser, url, title):
    def arrived():
        # A page that is being replaced may fail a call. This one only fetches the events.
        browser.call("Browser.getVersion")
        return any(each["frame"]["url"] == url for each in browser.seen("Page.frameNavigated"))

    wait_until(arrived, url)
    wait_until(lambda: browser.run("document.readyState") == "complete", "the page's end")
    assert browser.run("[location.href, document.title]") == [url, title]
    browser.events.clear()


def link_to_page(preview):
    return preview.new_link()["link"].replace("/?", "/page?")


def open_preview(browser, preview):
    browser.call("Page.navigate", url=link_to_page(preview))
    wait_for_page(browser, f"{preview.origin}/page", "guest")


def greeting(browser, host, path="/socket"):
    return browser.run(f"""new Promise((done) => {{
        const socket = new WebSocket("ws://{host}{path}");
        socket.onmessage = (event) => {{ done(event.data); socket.close(); }};
        socket.onerror = () => done("refused");
    }})""")


def test_a_link_works_from_another_site_and_its_token_stays_hidden(gateway, guest, browser):
    preview = Preview(gateway, guest, 3000, DOMAIN)
    browser.call("Network.clearBrowserCookies")
    page = f"<title>chat</title><a href='{link_to_page(preview)}'>look</a>"
    browser.call("Page.navigate", url=f"data:text/html,{page}")
    wait_until(lambda: browser.texts("a"), "the link")
    browser.click("a")
    wait_for_page(browser, f"{preview.origin}/page", "guest")

    assert browser.run("window.ran")
    assert greeting(browser, preview.host) == "hello"
    known = browser.run("""fetch("/").then((reply) => reply.text()).then((head) => JSON.stringify([
        head, document.cookie, document.referrer, performance.getEntries(),
        navigation.entries().map((each) => each.url), navigation.activation?.from?.url,
    ]))""")
    assert "X-Forwarded-Host" in known
    assert "snapvm_token" not in known and "snapvm_preview" not in known
    worker = "navigator.serviceWorker.register('/worker.js').then(() => 'installed', String)"
    assert "403" in browser.run(worker)


def test_a_hostile_page_reaches_neither_another_preview_nor_the_gateway(
    daemon, gateway, guest, browser
):
    victim, hostile = (Preview(gateway, guest, port, DOMAIN) for port in (3001, 3000))
    open_preview(browser, victim)
    read = f"fetch('{victim.origin}/cached').then((reply) => reply.text(), () => 'refused')"
    assert browser.run(read) == "private\n"
    open_preview(browser, hostile)
    # One site has one cache.
    assert browser.run(read) == "refused"
    target = json.dumps(f"{victim.origin}/stolen")
    browser.run(f"""(async () => {{
        const quiet = {{credentials: "include", mode: "no-cors", referrerPolicy: "no-referrer"}};
        await fetch({target}, quiet);
        await fetch({target}, {{...quiet, method: "POST", body: "x"}});
        await fetch({target}, {{credentials: "include"}}).catch(() => {{}});
        for (const tag of ["img", "script", "iframe"]) {{
            const element = Object.assign(document.createElement(tag), {{src: {target}}});
            await new Promise((done) => {{
                element.onload = element.onerror = done;
                document.body.append(element);
            }});
        }}
    }})()""")
    assert greeting(browser, victim.host, "/socket/stolen") == "refused"
    # Otherwise it is the browser that has stopped these, and not the gateway.
    sent = [each["headers"] for each in browser.seen("Network.requestWillBeSentExtraInfo")]
    assert any(each.get("Sec-Fetch-Site") == "same-site" and "Cookie" in each for each in sent)

    # Even with a key.
    delete = {
        "method": "POST",
        "headers": {"Content-Type": "application/json", "X-API-Key": gateway.key},
        "body": json.dumps({"session": guest}),
    }
    for origin in (gateway.url, f"http://49983-{guest}.{hostile.domain}"):
        url = f"{origin}/snapvm.v1.SessionService/DeleteSession"
        attempt = f"fetch('{url}', {json.dumps(delete)}).then(() => 'sent', () => 'refused')"
        assert browser.run(attempt) == "refused"

    browser.run(f"setTimeout(() => location = '{victim.origin}/page/stolen')")
    wait_for_page(browser, f"{victim.origin}/page/stolen", "Private preview")
    assert "stolen" not in daemon.sh(guest, "cat /seen").text
    # The visitor may choose to go on.
    browser.click("a")
    wait_for_page(browser, f"{victim.origin}/page/stolen", "guest")
