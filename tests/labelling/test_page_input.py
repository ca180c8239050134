"""The page saves what was meant, and nothing else."""

import os

from browsing import burst, current, expect, names_shown, saved, table, write_colours
from clumsy_user import ClumsyUser
from label_server import FRESH_BATCH, READY, Server

CLASSES = "red", "green", "blue"


def test_a_clumsy_user_ends_with_just_the_labels_that_were_meant(tmp_path, trunk, open_page):
    """BALEARN_SEQUENCES=200 runs them all, and "100 200" the second half."""
    count = len(seeds := range(*map(int, os.environ.get("BALEARN_SEQUENCES", "5").split())))
    write_colours(folder := tmp_path / "photos", CLASSES * (20 + 5 * count))
    flags = "-n", 4, "--set", f"trunk={trunk}", "--set", "threads=1", "--classes", *CLASSES
    with Server(folder, *flags) as server:
        server.learnt()
        user = ClumsyUser(server, [open_page(server), open_page(server)], CLASSES)
        for seed in seeds:
            user.sequence(seed)
    assert sum(map(bool, user.meant.values())) > 2 * count


def test_only_what_is_in_sight_is_taken_and_any_name_can_be_typed(tmp_path, trunk, open_page):
    write_colours(folder := tmp_path / "photos", CLASSES * 40)
    (folder / "broken.png").write_bytes(b"no image")
    classes = [*CLASSES, "007", "3/4", "=x"]
    with Server(folder, "-n", 40, "--set", f"trunk={trunk}", "--classes", *classes) as server:
        server.learnt()
        page = open_page(server, 400)
        expect(page.locator("#notice")).to_contain_text("1 file cannot be read")
        in_sight = page.locator(".pick img").evaluate_all(
            "all => all.filter(i => i.getBoundingClientRect().top < dock.offsetTop).map(i => i.alt)"
        )
        page.keyboard.press("Control+a")
        assert 0 < page.locator("[aria-pressed=true]").count() <= len(in_sight) < 20
        page.keyboard.press("Escape")
        page.keyboard.press("Shift+ArrowLeft")
        assert page.locator("[aria-pressed=true]").count() == 1
        page.keyboard.press("Escape")
        page.keyboard.press("Shift+Enter")
        saved(page)
        assert set() < table(server).keys() <= set(in_sight)
        undo = "dispatchEvent(new KeyboardEvent('keydown', {key: 'я', code: 'KeyZ', ctrlKey: true, bubbles: true}))"  # noqa: E501
        page.evaluate(f"document.body.{undo}")
        saved(page)
        assert not any(table(server).values())

        page.wait_for_selector(READY)
        page.evaluate("scrollTo(0, 10000)")
        page.keyboard.press("1")
        expect(page.locator("#toast")).to_contain_text("out of sight")
        for name in classes[3:]:
            image = current(page)
            page.keyboard.type(f"{name}\n")
            saved(page)
            assert table(server)[image] == name
        image = current(page)
        with burst(page):
            page.keyboard.type("1/2\n")  # a new name, which starts with a class's key
        saved(page)
        assert table(server)[image] == "1/2" and sum(map(bool, table(server).values())) == 4


def test_paging_renaming_and_merging_in_two_tabs(tmp_path, trunk, open_page):
    write_colours(folder := tmp_path / "photos", CLASSES * 20)
    with Server(folder, "-n", 4, "--set", f"trunk={trunk}", "--classes", *CLASSES) as server:
        server.learnt()
        page, other = open_page(server), open_page(server)
        page.get_by_role("button", name="Search", exact=True).first.click()
        expect(page.locator("#search")).to_be_focused()
        page.keyboard.type("something red\n")
        expect(page.locator(FRESH_BATCH)).to_have_count(4)
        ranked = [card["name"] for card in server.cards("words", search="something red")]
        first = names_shown(page)
        assert sorted(first) == sorted(ranked)
        ids = [card["id"] for card in server.cards("words", search="something red")]
        following = server.cards("words", search="something red", without=ids)
        for key in "12":
            page.keyboard.press(key)
        page.get_by_role("button", name="Show others").click()
        expect(page.locator("#first-page")).to_be_visible()
        assert sorted(names_shown(page)) == sorted(card["name"] for card in following)

        page.get_by_role("button", name="Classes…").click()
        name = page.get_by_label("Name of red")
        name.fill("crimson")
        name.press("Home")
        other.wait_for_selector(READY)
        other.keyboard.press("3")  # which must not move the caret
        expect(
            page.locator("#class-list li", has=page.get_by_label("Name of blue"))
        ).to_contain_text("Merge…")
        page.keyboard.type("dark \n")
        expect(other.locator("#chips")).to_contain_text("dark crimson")
        expect(other.locator("#grid h2").get_by_text("red?", exact=True)).to_have_count(0)

        page.get_by_label("Move green up").dblclick()
        expect(other.locator("#chips button").first).to_contain_text("green")
        page.get_by_label("Merge… green").dblclick()
        with burst(page):
            page.keyboard.type("blue\n\n")
        expect(other.locator("#chips [title]")).to_have_count(2)
        page.keyboard.press("Escape")
        page.keyboard.press("Control+z")
        expect(other.locator("#chips [title] .clip")).to_have_text(
            ["green", "dark crimson", "blue"]
        )
        assert sorted(table(server).values()) == ["blue", "dark crimson", "green"]
        page.get_by_role("button", name="Classes…").click()
        page.get_by_label("Find a class").fill("CRIM")
        expect(page.locator("#class-list li")).to_have_count(1)
