"""Run a workflow's own `run:` lines in job order, each job in a new folder.

A job gets only what its steps ask for: a checkout, and artifacts. The runner counts as self-hosted,
so steps that prepare a hosted one are skipped. An action that is not known here is an error.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from fnmatch import fnmatch
from graphlib import TopologicalSorter
from pathlib import Path

import yaml

from mtpfarm import files

_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")
_PATH = os.pathsep.join((os.fspath(Path(sys.base_prefix, "bin")), os.defpath))  # with no mtpfarm


class _Object(dict):
    def __getattr__(self, name):
        return _value(self.get(name, ""))


class _Array(list):
    def __getitem__(self, index):
        return _value(super().__getitem__(index)) if index < len(self) else ""


def _value(plain):
    return {dict: _Object, list: _Array}.get(type(plain), lambda same: same)(plain)


def _evaluate(expression, contexts):
    python = re.sub(r"!(?!=)", " not ", expression).replace("&&", "and").replace("||", "or")
    names = {"fromJSON": lambda text: _value(json.loads(text)), "cancelled": lambda: False}
    return eval(python.strip(), names | {name: _value(each) for name, each in contexts.items()})


def _filled(text, contexts):
    if whole := isinstance(text, str) and text.count("${{") == 1 and _EXPRESSION.fullmatch(text):
        return _evaluate(whole[1], contexts)
    return _EXPRESSION.sub(lambda each: str(_evaluate(each[1], contexts) or ""), str(text))


def _should_run(part, all_is_well, contexts):
    condition = part.get("if", "1").removeprefix("${{").removesuffix("}}")
    return (all_is_well or "cancelled()" in condition) and _evaluate(condition, contexts)


class Rehearsal:
    def __init__(self, workflow, checkout, folder, forget=None, **contexts):
        """`forget` is a folder to remove before each job, as a new runner would lack it."""
        self._forget = forget
        self._workflow = yaml.safe_load(workflow.read_bytes())
        self._checkout, self._folder = checkout, folder
        self._contexts = {"runner": {"environment": "self-hosted", "os": "Linux"}, **contexts}
        self.logs, self.results, self.attested = {}, {}, None

    def run(self):
        """Returns each job's result."""
        jobs, done = self._workflow["jobs"], {}
        needs = {name: re.findall(r"\w+", str(job.get("needs", ""))) for name, job in jobs.items()}
        for name in TopologicalSorter(needs).static_order():
            job, contexts = (
                jobs[name],
                self._contexts | {"needs": {n: done[n] for n in needs[name]}},
            )
            done[name] = {"result": "skipped", "outputs": {}}
            if _should_run(job, all(done[n]["result"] == "success" for n in needs[name]), contexts):
                rows = (
                    _filled(job["strategy"]["matrix"]["job"], contexts)
                    if "strategy" in job
                    else [{}]
                )
                assert rows, "GitHub refuses an empty matrix"
                well = [
                    self._job(job, contexts | {"matrix": {"job": row}}, done[name]) for row in rows
                ]
                done[name]["result"] = "success" if all(well) else "failure"
        return {name: each["result"] for name, each in done.items()}

    def _job(self, job, contexts, record):
        title = _filled(job["name"], contexts)
        folder = self._folder / "jobs" / title
        folder.mkdir(parents=True)
        if self._forget:
            shutil.rmtree(self._forget, ignore_errors=True)
        env = {"GITHUB_REPOSITORY": "owner/repo", "PATH": _PATH}
        for scope in (self._workflow, job):
            env |= {k: str(_filled(v, contexts) or "") for k, v in scope.get("env", {}).items()}
        contexts = contexts | {"env": env, "steps": {}}
        self.logs[title], well = "", True
        for step in job["steps"]:
            if _should_run(step, well, contexts):
                well &= self._step(step, title, folder, contexts)
        self.results[title] = well
        if well:
            record["outputs"] = {k: _filled(v, contexts) for k, v in job.get("outputs", {}).items()}
        shutil.rmtree(folder)
        return well or bool(_evaluate(job.get("continue-on-error", "${{0}}")[3:-2], contexts))

    def _step(self, step, title, folder, contexts):
        if "uses" in step:
            options = {key: _filled(value, contexts) for key, value in step.get("with", {}).items()}
            action = step["uses"].partition("@")[0].rpartition("/")[2].replace("-", "_")
            return getattr(self, f"_{action}_action")(folder, options, contexts["env"]) is not False
        output = self._folder / "output"
        output.write_text("")
        own = {
            key: str(_filled(value, contexts) or "") for key, value in step.get("env", {}).items()
        }
        env = os.environ | contexts["env"] | own | {"GITHUB_OUTPUT": str(output)}
        result = subprocess.run(
            ["bash", "-e", "-c", step["run"]],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.logs[title] += result.stdout
        written = re.findall(r"(?ms)^(\w+)<<(\w+)\n(.*?)\n\2$", output.read_text())
        contexts["steps"][step.get("id")] = {"outputs": {name: text for name, _, text in written}}
        return result.returncode == 0

    def _checkout_action(self, folder, options, env):
        files.copy(self._checkout, folder)

    def _setup_action(self, folder, options, env):
        assert (folder / "tasks.py").exists(), "a local action needs a checkout"
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"

    def _upload_artifact_action(self, folder, options, env):
        matches = list(folder.glob(options["path"]))
        for path in [p for match in matches for p in (match, *match.rglob("*")) if p.is_file()]:
            top = matches[0] if matches[0].is_dir() else matches[0].parent
            if not path.name.startswith("."):  # an artifact loses hidden files, modes and links
                copy = self._folder / "artifacts" / options["name"] / path.relative_to(top)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
        return bool(matches) or options.get("if-no-files-found") != "error"

    def _download_artifact_action(self, folder, options, env):
        wanted = options.get("name") or options["pattern"]
        found = [path for path in self._folder.glob("artifacts/*") if fnmatch(path.name, wanted)]
        for artifact in found:
            files.copy(artifact, folder / options["path"])
        return bool(found) or "pattern" in options

    def _attest_action(self, folder, options, env):
        self.attested = (folder / options["subject-checksums"]).read_bytes()
