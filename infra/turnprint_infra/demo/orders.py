"""The demo's customers: each orders a buying brief. All products and figures are made up."""

import random
from typing import NamedTuple

NEEDS = [
    ("heat pumps", "a bakery", "noise at night", ["Nordvarm H8", "Calida Duo", "Thermik 300"]),
    ("cargo bikes", "a pharmacy", "range in winter", ["Lastrad Max", "Porteur E2", "Kestrel Haul"]),
    ("label printers", "a seed library", "running cost", ["Etiko 450", "Tagline Pro", "Stampa Mini"]),
    ("backup batteries", "a dental clinic", "switch-over time", ["Voltara 12", "Reserva Home", "Amperon Rack"]),
    ("espresso machines", "a station kiosk", "cups per hour", ["Cremona Due", "Vapore S", "Tazza Twin"]),
    ("air purifiers", "a primary school", "filter life", ["Aerium 600", "Klarluft XL", "Zephyra Tower"]),
    ("floor scrubbers", "a climbing gym", "water use", ["Lustro 40", "Sweepa Ride", "Glanzer Compact"]),
    ("laser cutters", "a makerspace", "fume extraction", ["Photonix 60", "Kerfline Studio", "Lumicut Desk"]),
    ("walk-in coolers", "a flower shop", "humidity control", ["Frigora Cube", "Polarbox 9", "Brisa Modular"]),
    ("card terminals", "a ferry operator", "offline payments", ["Pagora Go", "Tillo Marine", "Kassen Flex"]),
    ("water softeners", "a laundrette", "salt use", ["Dulcia 25", "Calcix Twin", "Aquamild Pro"]),
]
CITIES = ["Porto", "Tampere", "Ghent", "Graz", "Cork", "Brno", "Bergen", "Turin", "Gdansk", "Nantes", "Utrecht"]
SOURCES = ["datasheets", "owner reviews", "service records", "lab tests", "dealer quotes", "recall notices"]


class Order(NamedTuple):
    number: int
    task_id: str
    request: str
    rush: bool

    def in_release(self, numbers: range) -> bool:
        """Bad releases come and go, and come again if the demo runs long enough."""
        return self.number % 400 in numbers


def order(number: int, prefix: str) -> Order:
    """Most orders are plain. The unusual ones are what brings out the bugs in the middleware and the pipeline."""
    chance = random.Random(number)
    product, buyer, concern, _ = NEEDS[number % len(NEEDS)]
    request = (
        f"Recommend one of the {product} on the market for {buyer} in {chance.choice(CITIES)}. "
        f"The budget is {chance.randrange(2100, 9900, 10)} euros, it must arrive within {chance.randint(10, 45)} days, "
        f"and what matters most is {concern}."
    )
    extras = {
        2: f" Check each of these in turn: {', '.join(SOURCES)}.",
        9: f" Check each of these in turn: {', '.join(SOURCES)}. Open the pages side by side.",
        6: " Include what the forum says.",
        20: " Keep it to a postcard.",
        37: " Also look in the old archive.",
        45: " Quote every source in full, and use no more than ten words.",
    }
    return Order(number, f"{prefix}-{number:04}", request + extras.get(number % 60, ""), rush=number % 60 == 4)
