"""Helpers that operate the workbench in a browser, and that start the real `art serve`."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx2
from playwright.sync_api import expect

expect.set_options(timeout=60_000)


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def follow_links(page, *link_names):
    for name in link_names:
        page.get_by_role("link", name=name).first.click()
        page.wait_for_load_state()  # A field is visible before its script has run, and would miss a key press.


def ask_question(page, question):
    page.get_by_label("Question", exact=True).fill(question)
    get_button(page, "Ask").click()


def edit_step(page, number, argument, button_name):
    get_button(page, f"Edit step {number}").click()
    page.get_by_label("Argument").fill(argument)
    get_button(page, button_name).click()


def save_demonstration(page, task):
    page.get_by_label("Save under the task").fill(task)
    get_button(page, "Save as a demonstration").click()
    return page.locator("#saved")


@contextmanager
def run_server(model_url, *flags, model="openai:scripted", **environment_variables):
    """Run `art serve`, and yield the URL that it prints. SIGINT must end it without a traceback."""
    command = [sys.executable, "-m", "art", "serve", "--port", "0", "--model", model, "--base-url", model_url, *flags]
    environment = os.environ | {"ART_SHIPPED_TASKS": "false"} | environment_variables
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment)
    try:
        yield httpx2.URL(process.stdout.readline().strip())
    finally:
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in stderr) == (130, False), stderr
