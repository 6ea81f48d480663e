# /// script
# dependencies = ["anyascii", "faker", "phonenumberslite", "polars"]
# ///
"""Seeded hard situations of retail data in eight European countries: make_situations.py N OUT.parquet [SEED]

Each situation is repeated 40 times with other people, and make_world.py's households fill the file up to N records.
`situation` and `case` say where a record belongs, and `night` is its order of arrival in its case. A null `true_id`
means that any placing of the record is acceptable. The people are invented, and a language model chose the answers.
"""

import sys
from datetime import date, timedelta

import polars as pl
from invented import HOME, NAME, SOURCES, VALUES, World, letters
from languages import DANISH, TURKISH
from make_world import household, slip

CASES = 40
COLUMNS = ("source", *VALUES, "update_dt", "true_id", "situation", "case")
STREET = ("address", "city")
SITUATIONS = []


def situation(function):
    SITUATIONS.append(function)
    return function


@situation
def gift(w):
    """An order with the buyer's email and phone goes with its recipient, whose name and address it has."""
    buyer, friend = w.person(rare=True), w.person()
    for person in (buyer, friend, friend.but(email=buyer.email, phone=buyer.phone)):
        w.add(person)


@situation
def gift_and_nameless_record(w):
    """A mailbox that spells the buyer's name is the buyer's, though a gift order has it too."""
    buyer = w.person(rare=True)
    buyer = buyer.but(email=w.own_mailbox(buyer.given_name, buyer.surname))
    w.add(buyer)
    w.add(buyer, "newsletter")
    w.add(w.person(email=buyer.email, phone=buyer.phone))


@situation
def marriage(w):
    """A new surname and home, with the same email."""
    bride, without = w.person("F"), w.rng.choice([(), ("phone",)])
    w.add(bride, without=without)
    w.add(bride.but(surname=w.rare_surname(), home=w.home()), without=without)


@situation
def marriage_keeps_home_and_birthdate(w):
    bride, surname = w.person("F"), w.rare_surname()
    w.add(bride, "loyalty", without=["phone"])
    w.add(bride.but(surname=surname, email=w.email(bride.given_name, surname)), "loyalty", without=["phone"])


@situation
def double_surname(w):
    bride = w.person("F")
    w.add(bride, without=["email"])
    w.add(bride.but(surname=w.pick("{0}-{1}, {1}-{0}").format(bride.surname, w.rare_surname())), without=["phone"])


@situation
def iberian_surnames(w):
    """Of two surnames, a Spaniard goes by the first and a Portuguese by the last."""
    w.speak("es_ES", "pt_PT")
    person, other = w.person(rare=True), w.fake.last_name()
    both = f"{person.surname} {other}" if w.language.locale == "es_ES" else f"{other} {person.surname}"
    w.add(person.but(surname=both), without=["phone"])
    w.add(person, "pos", plus=HOME)


@situation
def surname_particle(w):
    w.speak("nl_NL")
    person, particle = w.person(rare=True), w.pick("van, van der, ter, van den")
    w.add(person.but(surname=f"{particle} {person.surname}"), without=["phone"])
    w.add(person.but(surname=w.rng.choice([person.surname, f"{person.surname}, {particle}"])), "pos", plus=HOME)


@situation
def second_given_name_or_title(w):
    person = w.person()
    longer = f"{person.given_name} {w.given_name(person.gender)}", f"{w.pick(w.language.titles)} {person.given_name}"
    w.add(person.but(given_name=w.rng.choice(longer)), without=["phone"])
    w.add(person, "pos", plus=HOME)


@situation
def move(w):
    """Only the email, the phone or the birthdate comes along."""
    person, kept = w.person(rare=True), w.pick("email, phone, birthdate")
    changes = {"home": w.home(), "email": w.email(person.given_name, person.surname), "phone": w.phone()}
    changes.pop(kept, None)
    for then in (person, person.but(**changes)):
        w.add(then, "loyalty" if kept == "birthdate" else "web")


@situation
def next_tenant(w):
    """The same given name at the same address years later, and nothing else."""
    first = w.person()
    w.add(first, year=2017)
    w.add(w.person(first.gender, given_name=first.given_name, home=first.home), year=2024)


@situation
def relay_email(w):
    """An alias says nothing against a rare name at one address, or in one postcode."""
    person, relay = w.person(rare=True), w.pick("privaterelay.appleid.com, mozmail.com, duck.com")
    w.add(person)
    w.add(person.but(email=f"{w.code(9)}@{relay}"), without=["phone", *w.rng.choice([(), STREET])])


@situation
def marketplace(w):
    """Each order has an alias for an email, and the marketplace's own phone."""
    switchboard = w.shared(10, w.phone)
    person = w.person()
    w.add(person)
    for _ in range(2):
        alias = f"{w.code(14)}@{w.pick('verkopen.bol.com, allegromail.pl, members.ebay.de')}"
        w.add(person.but(email=alias, phone=switchboard), "marketplace")


@situation
def recycled_phone(w):
    """The number's next owner may even have the same given name."""
    first = w.person("M")
    w.add(first, year=2015)
    if w.number % 2:
        w.add(w.person("M", given_name=first.given_name, phone=first.phone), year=2024)
    else:
        w.add(w.person("F", phone=first.phone), "pos", year=2024)


@situation
def recycled_phone_then_sms(w):
    first = w.person()
    second = w.person(phone=first.phone)
    w.add(first, year=2015)
    w.add(first.but(phone=w.phone()), year=2018)
    w.add(second, "sms", year=2024)
    w.add(second, year=2024)


@situation
def couple_share_contacts(w):
    he, she = w.couple()
    w.add(he)
    if w.number % 2:
        w.add(she.but(email=he.email, phone=he.phone))
    else:
        w.add(she.but(email=he.email))
        w.add(she, "pos")


@situation
def like_named_couple(w):
    """They share an email, and have a phone each."""
    his, hers = w.pick(w.language.like_named_couples).split("|")
    he = w.person("M", given_name=his, rare=True)
    w.add(he)
    w.add(w.person("F", given_name=hers, surname=he.surname, email=he.email, home=he.home))


@situation
def like_named_siblings(w):
    surname, home = w.fake.last_name(), w.home()
    for name in w.pick(w.language.like_named_siblings).split("|"):
        w.add(w.person(given_name=name, surname=surname, home=home))


@situation
def joint_name(w):
    """The joint record may go with either, but must not join the two."""
    he, she = w.couple()
    names = w.rng.sample([he.given_name, she.given_name], 2)
    w.add(he)
    w.add(she.but(email=he.email))
    w.add(he.but(true_id=None, given_name=w.pick(w.language.joint).format(*names)))


@situation
def couple_title(w):
    he = w.person("M")
    w.add(he)
    w.add(he.but(given_name=f"{w.pick(w.language.couple_titles)} {he.given_name}"))


@situation
def role(w):
    """One department's name, at unrelated firms of one town."""
    name = w.shared(10, lambda: w.pick(w.language.roles))
    town = w.town()
    for _ in range(2):
        w.add(w.person(email=f"{w.pick(w.language.role_mailboxes)}@{w.domain()}", home=w.home(town)).named(name))


@situation
def firm(w):
    """An order in the firm's name, with one partner's email and the other's phone, must not join the partners."""
    one, other = w.person("M"), w.person("F")
    name = w.pick(w.language.firms).format(one.surname)
    for person in (one, other, one.named(name).but(true_id=None, phone=other.phone, home=w.home())):
        w.add(person)


@situation
def colleagues(w):
    """One given name, the office's address and switchboard, and a work email each."""
    one, domain = w.person(), w.domain()
    for person in (one, w.person(one.gender, given_name=one.given_name, phone=one.phone, home=one.home)):
        w.add(person.but(email=f"{letters(person.given_name)[0]}.{letters(person.surname)}@{domain}"))


def neighbours(w, community):
    """Five people a case, and 200 in the postcode. Namesakes differ in street, email and phone."""
    w.speak(community.locale)
    town = w.shared(CASES, w.town)
    for surname in w.rng.choices(list(community.surnames), list(community.surnames.values()), k=5):
        gender, names = w.rng.choice([("M", community.men), ("F", community.women)])
        person = w.person(gender, given_name=w.pick(names), surname=surname, home=w.home(town))
        w.add(person)
        if w.rng.random() < 0.5:
            w.add(person, "pos")


@situation
def turkish_postcode(w):
    neighbours(w, TURKISH)


@situation
def danish_postcode(w):
    neighbours(w, DANISH)


@situation
def student_hall(w):
    """Sixty students at one address, each with a numbered university email and a private one."""
    hall, university = w.shared(20, lambda: (w.home(), w.domain()))
    for _ in range(3):
        student = w.person(home=hall, birthdate=str(date(2002, 1, 2) + timedelta(w.rng.randrange(1400))))
        w.add(student.but(email=f"s{w.rng.randrange(10**6, 10**7)}@student.{university}"), "loyalty")
        w.add(student)


@situation
def care_home(w):
    """Residents share the home's address, phone and email: sixty in one home, and six in each of the others."""
    shared = w.shared(20 if w.number >= 20 else 2, lambda: (w.home(), w.phone(), f"kontakt@{w.domain()}"))
    for _ in range(3):
        resident = w.person("F", **dict(zip(("home", "phone", "email"), shared, strict=True)))
        w.add(resident)
        w.add(resident, "pos", plus=HOME)


@situation
def one_contact_only(w):
    person = w.person()
    for source in w.rng.choice([("web", "newsletter"), ("web", "sms"), ("newsletter", "newsletter")]):
        w.add(person, source)


@situation
def lookalike_contact(w):
    """A mailbox with another initial, or the family plan's next number, is somebody else's."""
    he, she = w.couple()
    if w.number % 2:
        domain, initial = w.fake.free_email_domain(), letters(he.given_name)[0]
        other = w.rng.choice([each for each in "abeklmst" if each != initial])
        w.add(he.but(email=f"{initial}.{letters(he.surname)}@{domain}"))
        w.add(she.but(email=f"{other}.{letters(he.surname)}@{domain}"), "newsletter")
    else:
        w.add(he)
        w.add(she.but(phone=he.phone[:-1] + str((int(he.phone[-1]) + 1) % 10)), "sms")


@situation
def email_names_the_person(w):
    person = w.person(rare=True)
    w.add(person, "pos")
    w.add(person.but(email=w.own_mailbox(person.given_name, person.surname)), "newsletter", plus=["postal"])


@situation
def email_names_the_partner(w):
    he, she = w.couple()
    w.add(he, "pos", plus=HOME)
    w.add(she.but(email=w.own_mailbox(she.given_name, she.surname), phone=he.phone), "newsletter", plus=["phone"])


def clerks_customers(w, cases, without):
    def hire():
        w.add(clerk := w.person())
        return clerk

    clerk = w.shared(cases, hire)
    for _ in range(3):
        w.add(w.person(email=clerk.email, home=w.home(clerk.home)), "pos", plus=["email"], without=without)


@situation
def clerk_email(w):
    """A clerk types their own email for customers who give only a phone."""
    clerks_customers(w, 10, without=())


@situation
def clerk_email_nameless(w):
    clerks_customers(w, 20 if w.number >= 20 else 2, without=NAME)


@situation
def father_and_son(w):
    """One name and address twice in a source that holds each person once."""
    father = w.person("M")
    w.add(father, "crm")
    w.add(w.person("M", given_name=father.given_name, surname=father.surname, home=father.home), "crm")


@situation
def placeholder_strangers(w):
    name, town = w.shared(8, lambda: (w.pick(w.language.placeholders), w.town()))
    for _ in range(2):
        w.add(w.person(home=w.home(town)).named(name), "pos")


@situation
def placeholder_with_own_contacts(w):
    name = w.shared(8, lambda: w.pick(w.language.placeholders))
    person = w.person()
    w.add(person)
    w.add(person.named(name), "pos", plus=["email"], without=["postal"])


@situation
def testers(w):
    """Each uses their own email, with a made-up name and the head office's address."""
    office = w.shared(20, w.home)
    tester = w.person()
    w.add(tester)
    w.add(tester.named(w.pick(w.language.testers)).but(true_id=None, home=office), without=["phone"])
    w.add(tester, "newsletter", plus=["postal"])


@situation
def default_birthdate(w):
    person = w.person()
    w.add(person, "loyalty")
    w.add(person.but(birthdate=f"{w.rng.randrange(1970, 2001)}-01-01"), plus=["birthdate"], without=["phone"])


@situation
def default_birthdate_namesakes(w):
    given, surname = w.unused(lambda: (w.given_name("M"), w.fake.last_name()))
    born = f"{w.rng.randrange(1955, 2001)}-01-01"
    for _ in range(2):
        w.add(w.person("M", given_name=given, surname=surname, birthdate=born), "loyalty")


@situation
def name_alone(w):
    """Namesakes, one known by an email and one by a phone."""
    given, surname = w.unused(lambda: (w.given_name("F"), w.fake.last_name()))
    w.add(w.person("F", given_name=given, surname=surname, email=w.email("x", w.code(6))), without=["phone", *HOME])
    w.add(w.person("F", given_name=given, surname=surname), "pos", without=["postal"])


@situation
def busy_customer(w):
    person = w.person()
    guises = person, person, person.but(email=w.email(person.given_name, person.surname)), person.but(home=w.home())
    for _ in range(20):
        w.add(w.rng.choice(guises), without=w.rng.choice([(), (), ("phone",)]))


def add_household(w):
    """Ordinary customers, with gaps and slips of the hand. The crm source holds each at most once."""
    locale, rng, phones = w.language.locale, w.rng, {}
    for member in household(rng, w.fake, locale, w.towns[locale]):
        person = w.person(member["gender"], given_name=member["names"][0], surname=member["names"][1])
        sources = rng.choices(["web", "pos", "loyalty", "newsletter", "sms"], [8, 6, 4, 2, 1], k=rng.randint(1, 3))
        for source in ["crm", *sources[1:]] if rng.random() < 0.25 else sources:
            seen = person.but(
                given_name=slip(rng, person.given_name, 0.04),
                surname=slip(rng, person.surname, 0.04),
                birthdate=str(member["born"]),
                email=slip(rng, rng.choice(member["emails"]), 0.02),
                phone=phones.setdefault(rng.choice(member["phones"]).national_number, w.phone()),
                home=rng.choice(member["homes"]),
            )
            gaps = [name for name in ("email", "phone", "birthdate") if len(SOURCES[source]) > 4 and rng.random() < 0.2]
            w.add(seen, source, year=rng.randint(2019, 2024), without=gaps)


def make(count, seed):
    w = World(seed)
    for build in SITUATIONS:
        for number in range(CASES):
            w.start(build.__name__, number)
            build(w)
    while len(w.rows) < count:
        w.start("background", 0)
        add_household(w)
    rows = pl.DataFrame(w.rows[:count], dict.fromkeys(COLUMNS, pl.String) | {"night": pl.Int64})
    is_case = pl.col("situation") != "background"
    rows = rows.with_columns(case=pl.when(is_case).then("case"), night=pl.when(is_case).then("night").otherwise(0))
    shuffled = rows.sample(fraction=1, shuffle=True, seed=seed)
    return shuffled.select(pl.format("r{}", pl.int_range(pl.len())).alias("record_id"), pl.all())


if __name__ == "__main__":
    make(int(float(sys.argv[1])), int(sys.argv[3]) if len(sys.argv) > 3 else 0).write_parquet(sys.argv[2])
