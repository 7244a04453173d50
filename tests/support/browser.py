"""Headless Chromium, which can reach nothing but loopback."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# For each window, Chromium would render parts of its own toolbar as web pages, even when headless.
_TOOLBAR = (
    "InitialWebUI,PreloadTopChromeWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    "WebUIOmniboxFullPopup"
)
# Playwright turns these off too, but Chromium reads only the last such option.
_PLAYWRIGHTS = (
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,"
    "HttpsFirstBalancedModeAutoEnable,LensOverlay,MediaRouter,PaintHolding,"
    "ThirdPartyStoragePartitioning,AvoidCorsURLLoaderRestartOnRedirect,OptimizationHints,"
    "NetworkTimeServiceQuerying,AimEnabled,PreconnectToSearch"
)
_QUIET = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    f"--disable-features={_TOOLBAR},{_PLAYWRIGHTS}",
]


@contextmanager
def open_browser(chromium):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def visiting(browser, **options):
    """Gives a function that opens a report. Afterwards it checks that all was quiet and offline."""
    page = browser.new_page(**{"viewport": {"width": 1280, "height": 900}} | options)
    noise = []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(str(error)))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or noise.append(r.url))

    def visit(file, route=""):
        page.goto("about:blank")
        page.goto(f"{file.as_uri()}#/{route}")
        return page

    yield visit
    page.close()
    assert noise == []


def write_report(workspace, *options):
    outcome = workspace.cli("report", "-o", "out/my report.html", *options)
    assert outcome.code == 0, outcome.err
    return workspace.root / "out" / "my report.html"


def rows_of(page, table):
    """The text of a table's cells, by the titles of their columns."""
    return page.locator(f"#{table} tbody tr").evaluate_all(
        """rows => rows.map(row => Object.fromEntries(
            [...row.cells].map(cell => [cell.dataset.title, cell.innerText.trim()])))"""
    )


def tile(page, label):
    """The figure of a tile, and the remark below it if it has one."""
    found = page.locator(".tiles > div").filter(has=page.get_by_text(label, exact=True))
    return found.locator("dd").inner_text().splitlines()
