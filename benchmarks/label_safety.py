"""Whether `balearn label` keeps every label that it acknowledged, through kills and a full disk.

    python benchmarks/label_safety.py [--kills N] [--small-disk DIR]

DIR is an empty file system of a few MB, which this fills: `mount -t tmpfs -o size=1m none DIR`.
"""

import argparse
import csv
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from label_folders import Server, markdown
from PIL import Image

TABS, IMAGES = 3, 198


def stored(out):
    with (out / "labels.csv").open(newline="", encoding="utf-8-sig") as file:
        return {row["path"]: row["label"] for row in csv.DictReader(file)}


def kills(folder, times):
    """Tabs relabel their own images without a pause, so many kills fall in mid-write."""
    chance, allowed, cards = random.Random(0), {}, None
    acknowledged, lost, mid_write = count(), 0, 0

    def tab(server, own, labels):
        with suppress(OSError, HTTPException):
            for card in cycle(own):
                label = f"class {labels.randrange(30)}"
                allowed.setdefault(card["name"], {None}).add(label)  # it may be stored, or not yet
                server.answer([card], {card["name"]: label})
                allowed[card["name"]] = {label}
                next(acknowledged)

    for _ in range(times):
        with Server(folder, "-n", IMAGES) as server, ThreadPoolExecutor(TABS) as threads:
            server.wait_for(lambda status: status["listed"])
            cards = cards or server.cards()
            tabs = [
                threads.submit(
                    tab,
                    server,
                    chance.sample(cards[n::TABS], IMAGES // TABS),
                    random.Random(chance.random()),
                )
                for n in range(TABS)
            ]
            time.sleep(chance.uniform(0.1, 0.6))
            server.kill()
            for each in tabs:
                each.result()
        mid_write += any(server.out.glob(".*.partial"))
        found = stored(server.out)
        lost += sum(found.get(name) not in labels for name, labels in allowed.items())
    return {
        "Kills": times,
        "That left a half-written scratch file": mid_write,
        "Labels acknowledged": next(acknowledged),
        "Lost": lost,
    }


def full_disk(folder, disk):
    acknowledged, refused, out = {}, [], disk / "labelled"
    with Server(folder, "-n", IMAGES, "--out", out) as server:
        server.wait_for(lambda status: status["listed"])
        cards = server.cards()
        for number, card in enumerate(cards):
            if number == 20:  # leaves room for a table that is a little larger
                (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 3 * 4096))
            answer = {"id": card["id"], "label": f"class {number % 3}"}
            status, reply = server.request("api/answers", {"answers": [answer]})
            if status == 200:
                acknowledged[card["name"]] = answer["label"]
            else:
                assert b"No space left" in reply or b"disk is full" in reply
                refused.append(answer)
        lost = len(acknowledged.items() - stored(out).items())
        (disk / "filler").unlink()
        server.ask("answers", answers=refused)
        after = len(stored(out))
    shutil.rmtree(out)
    return {
        "Acknowledged": len(acknowledged),
        "Refused": len(refused),
        "Lost": lost,
        "Stored once there was room": after,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--small-disk", type=Path, metavar="DIR")
    options = parser.parse_args()
    if options.small_disk and shutil.disk_usage(options.small_disk).total > 2**26:
        parser.error("--small-disk is filled up, so it must hold at most 64 MB")
    with TemporaryDirectory() as scratch:
        (images := Path(scratch, "images")).mkdir()
        for index, pixels in enumerate(
            np.random.default_rng(0).integers(0, 256, (IMAGES, 8, 8), "u1")
        ):
            Image.fromarray(pixels).save(images / f"{index}.png")
        markdown("SIGKILL at a random moment", [kills(images, options.kills)])
        if options.small_disk:
            markdown("A full disk", [full_disk(images, options.small_disk)])
