"""``fewlabel label``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fewlabel
from fewlabel.cli import options as o
from fewlabel.errors import FewlabelError

_DEMO_OUT = Path("fewlabel-fruit")


def label(
    images: Annotated[
        list[str] | None,
        Argument(metavar="IMAGES...", help="The images to label. Without --out: a folder of label, train or grow."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder for the labels, or one to go on in.")] = None,
    classes: Annotated[str | None, Option(metavar="a,b,c", help="The class names, in plain English.")] = None,
    labelled: Annotated[
        list[str] | None, Option(metavar="SOURCE", help="Labels that you have already. May be repeated.")
    ] = None,
    accuracy: Annotated[
        float | None, Option(metavar="A", help="Label every image, with this share right.  [default: 0.95]")
    ] = None,
    precision: Annotated[
        float | None, Option(metavar="P", help="Or: add only sure labels, with this share right.")
    ] = None,
    faces: o.Faces = None,
    fps: o.Fps = None,
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="The page's port.  [default: any free one]")
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
    demo: Annotated[bool, Option("--demo", help="Try it on drawings of fruit. Needs no files or network.")] = False,
    seed: o.Seed = None,
    backbone: o.Backbone = None,
    device: o.Device = None,
    config: o.Config = None,
    assignments: o.Set = None,
    as_json: o.Json = False,
) -> None:
    """Label a folder of images in your browser, with a model that learns as you go."""
    keywords = o.keywords(locals())
    del keywords["no_browser"], keywords["demo"]
    if demo and (images or classes or labelled or faces):
        raise FewlabelError("--demo brings its own images and classes. Leave it out to label yours.")
    if not demo and not images:
        raise FewlabelError(
            "Name the images to label, as in: fewlabel label photos/ --classes hat,shoes --out labelled\n"
            "Or try it first, with: fewlabel label --demo"
        )
    with o.resumable():
        if demo:
            from fewlabel.page.demo import demo_arguments

            keywords = demo_arguments(keywords.setdefault("out", _DEMO_OUT)) | keywords
        result = fewlabel.label(**keywords, browser=not no_browser)
    if as_json:
        o.print_json(result)
