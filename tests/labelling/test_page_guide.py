"""From a folder to results by the page's own advice, and the other ways through it."""

import re

from browsing import assert_accessible, current, expect, names_shown, saved, table, write_colours
from digit_folders import read
from label_server import FRESH_BATCH, READY, Person, Server

import balearn

CLASSES = "red", "green", "blue"


def follow(page, action, title):
    """By keyboard."""
    expect(page.locator("#guide")).to_contain_text(action)
    page.wait_for_timeout(450)
    page.keyboard.press("Control+Enter")
    expect(page.locator("h1:visible")).to_contain_text(title)


def test_the_guide_leads_from_names_to_a_reviewed_table_and_next_weeks_folder(
    tmp_path, trunk, open_page
):
    truth = write_colours(folder := tmp_path / "photos", CLASSES * 100)
    with Server(folder, "--set", f"trunk={trunk}", "--set", "threads=1") as server:
        page = open_page(server)
        assert_accessible(page)
        (person := Person(page, dict(truth))).type("red, green,blue")
        page.wait_for_selector(f"{READY} h2")
        assert_accessible(page)
        page.wait_for_selector(READY)
        slip = current(page)
        person.truth[slip] = next(name for name in CLASSES if name != truth[slip])
        while "strange" not in page.locator("#guide").inner_text():
            person.label_a_batch()
            expect(page.locator("#saved")).to_have_attribute("data-state", "saved")
            server.wait_for(lambda status: status["effect"] and status["current"])
            page.wait_for_timeout(700)
        expect(page.locator("#why")).to_contain_text(
            re.compile("labels changed .*% of the guesses")
        )

        page.wait_for_selector(FRESH_BATCH)
        page.keyboard.press("Space")
        expect(page.locator("#basis li").first).to_have_text(truth[current(page)])
        assert_accessible(page)
        page.keyboard.press("Escape")
        for button in ("Classes…", "Help and keys", "New class…"):
            page.get_by_role("button", name=button).press("Space")
            assert_accessible(page)
            page.keyboard.press("Escape")

        follow(page, "Look at strange images", "Unlike anything labelled")
        follow(page, "Done here", "Labels that the model doubts")
        page.wait_for_selector(FRESH_BATCH)
        assert names_shown(page) == [slip]
        assert_accessible(page)
        person.press("Enter")  # keeps it
        expect(page.locator("#empty")).to_contain_text("doubts none")

        follow(page, "Check 100 images", "Label a random sample")
        for _ in range(5):
            page.wait_for_selector(FRESH_BATCH)
            odd = names_shown(page)[0]
            person.truth[odd] = "red" if truth[odd] != "red" else "blue"
            person.label_a_batch()
        expect(page.locator("#verdict")).to_contain_text("from 100 random checks")
        expect(page.locator("#scores tr")).to_have_count(3)
        assert_accessible(page)
        assert sum(map(int, page.locator("#confusion button").all_inner_texts())) == 100
        cell = page.locator("#confusion .wrong").first
        count, answer, guess = re.findall(
            r"(\d+) \w+ of (\w+), .* (\w+)", cell.get_attribute("title")
        )[0]
        cell.press("Space")
        expect(page.locator(".card")).to_have_count(int(count))
        assert {(table(server)[name], truth[name]) for name in names_shown(page)} == {
            (answer, guess)
        }

        follow(page, "Save the results", "right")
        expect(page.locator("#save-state")).to_have_text("✓ Saved")
        before = server.learnt()
        rows = read(server.out / "predictions.csv")
        assert sum(row["review"] == "true" for row in rows) == before["marked"] > 20
        follow(page, "Review them", "Marked for review")
        page.wait_for_selector(FRESH_BATCH)
        for name in names_shown(page)[:3]:
            person.truth[name] = "red" if truth[name] != "red" else "blue"
        person.label_a_batch()
        saved(page)
        after = server.learnt()
        wrong = [int(re.search(r"at most (\d+)", each["mostWrong"])[1]) for each in (before, after)]
        assert after["marked"] <= before["marked"] - 20 and wrong[1] == wrong[0] - 3
        assert after["checked"] == 100
        expect(page.locator("#why")).to_contain_text(after["mostWrong"])

        server.kill()
        server.start()
        page.locator("[data-step=results]").click()
        expect(page.locator("#save-state")).to_contain_text("out of date")
        expect(page.get_by_role("link", name="predictions.csv")).to_be_visible()
        page.locator("#save").dblclick()
        expect(page.locator("#save-state")).to_have_text("✓ Saved")
        expect(page.locator("#verdict")).to_contain_text("from 100 random checks")
        verdict = page.locator("#verdict").inner_text()
        assert not open_page(server, view="doubted").locator(".card").count()
        server.wait_for(lambda _: not server.ask("view", name="doubted")["waiting"])
        assert not server.cards("doubted")
    found = balearn.predict(folder, server.out / "labels.csv", trunk=trunk)
    assert verdict in " ".join(found.notes)

    truth = write_colours(later := tmp_path / "later", [*CLASSES, "grey"] * 100, seed=1)
    with Server(later, "--model", server.out / "classifier.model", "-n", 8) as server:
        page = open_page(server)
        expect(page.locator("#notice")).to_contain_text("These images have drifted")
        expect(page.locator("#chips [title]")).to_have_count(3)
        server.ask("rename-class", name="red", to="crimson")
        follow(page, "Look at strange images", "Unlike anything labelled")
        page.wait_for_selector(FRESH_BATCH)
        assert sum(truth[name] == "grey" for name in names_shown(page)) > 4
        truth = {name: label.replace("red", "crimson") for name, label in truth.items()}
        Person(page, truth).label_a_batch()
        page.locator("[data-step=results]").click()
        page.locator("#save").click()
        expect(page.locator("#save-state")).to_have_text("✓ Saved")
    assert {r["path"]: r["label"] for r in read(server.out / "predictions.csv")} == truth
    taught = balearn.load(server.out / "classifier.model")
    assert taught.predict([folder / "0-0.png", later / "1-3.png"]).tolist() == ["crimson", "grey"]


def test_a_rare_class_is_found_and_the_page_says_when_to_stop(tmp_path, trunk, open_page):
    truth = write_colours(folder := tmp_path / "photos", ["red"] * 20 + ["green", "blue"] * 130)
    truth = {name: label if label == "red" else "other" for name, label in truth.items()}
    (given := tmp_path / "one.csv").write_text("path,label\n0-0.png,red\n")
    flags = "--labels", given, "-n", 30, "--set", f"trunk={trunk}", "--set", "threads=1"
    with Server(folder, *flags) as server:
        server.learnt()
        page = open_page(server)
        page.get_by_role("button", name="Find a class").press("Space")
        (person := Person(page, truth)).type("red")
        expect(page.locator("#title")).to_have_text("Find every red")
        for _ in range(4):
            person.label_a_batch()
        expect(page.locator("#why")).to_contain_text("Found 20 images of red. Your last")
        expect(page.locator("#why")).to_contain_text("only a guess")
        assert_accessible(page)
        needed = int(re.search(r"check of (\d+)", page.locator("#why").inner_text())[1])
        follow(page, "Start the random check", "Look for red among random images")
        for _ in range(-(-needed // 30)):
            assert "You can stop" not in page.locator("#why").inner_text()
            person.label_a_batch()
            saved(page)
        expect(page.locator("#why")).to_contain_text(re.compile("at least (95|100)%. You can stop"))
        assert len(table(server)) < len(truth)


def test_every_view_fills_in_by_itself(tmp_path, trunk, open_page):
    truth = write_colours(folder := tmp_path / "photos", CLASSES * 50)
    with Server(folder, "--set", f"trunk={trunk}", "--set", "threads=1") as server:
        first = server.cards()
        server.answer(
            first, truth | {first[0]["name"]: {"red": "blue"}.get(truth[first[0]["name"]], "red")}
        )
        server.wait_for(lambda status: status["listed"])
        server.answer(server.cards("check"), truth)
        server.ask("note", max_error=0.01)
        views = ["next", "unlike", "predicted", "doubted", "labelled", "check", "review", "results"]
        views += [f"like?image={first[1]['id']}", "words?search=red", "find?label=red"]
        views += ["cell?label=red&guess=red"]
        for start in range(0, len(views), 4):  # a browser has only six connections
            server.kill()
            server.start()
            model = server.model_process()
            model.suspend()
            pages = [open_page(server, view=view) for view in views[start : start + 4]]
            for page in pages:
                expect(page.locator("#total")).to_have_text("150 images")
                assert "doubts none" not in page.locator("#empty").inner_text()
            model.resume()
            for page in pages:
                expect(page.locator(".card img, #confusion button").first).to_be_visible()
            if not start:
                expect(pages[0].locator("#title")).to_have_text("Are these guesses right?")
            for page in pages:
                page.close()


def test_a_folder_of_one_image_and_a_check_before_any_label_lead_on(tmp_path, trunk, open_page):
    truth = write_colours(folder := tmp_path / "photos", ["red"])
    with Server(folder, "--set", f"trunk={trunk}") as server:
        page = open_page(server, view="check")
        expect(page.locator("#check-meter")).to_contain_text("0 of 1 check")
        Person(page, truth).label_a_batch()
        expect(page.locator("#verdict")).to_have_text("All labelled by you")
        follow(page, "They are in labels.csv", "Your labels")
