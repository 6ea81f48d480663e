"""Names and places to invent customers from. Each list starts with its commonest."""

# ruff: noqa: SIM905 - as list literals, these would take a line a word

WOMEN = """
Mary Jennifer Linda Patricia Elizabeth Susan Jessica Sarah Karen Maria Nancy Lisa Margaret Sandra Ashley Kimberly
Emily Donna Michelle Carol Amanda Melissa Deborah Stephanie Rebecca Laura Sharon Cynthia Kathleen Amy Angela Anna
Brenda Pamela Emma Nicole Helen Samantha Katherine Christine Rachel Janet Catherine Heather Diane Olivia Julie
Victoria Ruth Virginia Lauren Kelly Christina Joan Evelyn Judith Andrea Hannah Megan Cheryl Jacqueline Martha Teresa
Gloria Abigail Sophia Frances Alice Grace Denise Danielle Natalie Theresa Diana Charlotte Priya Mei Fatima Zoë Renée
Sofía Lucía Aisha Yuki Ingrid Chloé Ananya Leila Noor Camila Imani Keisha Svetlana Thuy Amara Esther Naomi
""".split()

MEN = """
James Michael Robert John David William Richard Joseph Thomas Christopher Charles Daniel Matthew Anthony Mark Donald
Steven Andrew Paul Joshua Kenneth Kevin Brian Timothy Ronald George Jason Edward Jeffrey Ryan Jacob Nicholas Gary Eric
Jonathan Stephen Larry Justin Scott Brandon Benjamin Samuel Gregory Alexander Patrick Frank Raymond Dennis Tyler Aaron
José Adam Nathan Henry Zachary Douglas Peter Kyle Noah Ethan Jeremy Walter Keith Roger Gerald Sean Arthur Lawrence
Bruce Gabriel Juan Albert Vincent Philip Carlos Luis Wei Mohammed Raj Andrés Hiroshi Omar Dmitri Kwame Arjun Minh
Søren Mateo Jamal Tariq Ravi Diego Malik Ivan Felix Hugo Oscar Leon
""".split()

SURNAMES = """
Smith Johnson Williams Brown Jones García Miller Davis Rodriguez Martinez Hernandez Lopez Gonzalez Wilson Anderson
Thomas Taylor Moore Jackson Martin Lee Pérez Thompson White Harris Sanchez Clark Ramirez Lewis Robinson Walker Young
Allen King Wright Scott Torres Nguyen Hill Flores Green Adams Nelson Baker Hall Rivera Campbell Mitchell Carter
Roberts Gomez Phillips Evans Turner Diaz Parker Cruz Edwards Collins Reyes Stewart Morris Morales Murphy Cook Rogers
Ortiz Morgan Cooper Peterson Bailey Reed Kelly Howard Ramos Kim Cox Ward Richardson Watson Brooks Chavez Wood Bennett
Gray Mendoza Ruiz Hughes Price Alvarez Castillo Sanders Patel Myers Long Ross Foster Chen Wang Singh O'Brien O'Connor
McDonald Müller Kowalski Okafor Tanaka Cohen Rossi Novak Haddad Johansson Petrov Tran Park Shah Khan Dubois Muñoz
""".split()

# Rarer surnames, streets and towns are made of one start and one ending.
STARTS = """
Ash Black Brad Brook Cald Carl Chad Clay Cran Dal Dun East Elm Fair Farn Gold Green Hal Hart Haw Hol Kings Kirk Lang
Lind Lock Mar Mel Mill New North Oak Pem Pres Rad Red Rich Rock Ros Shel South Stan Stock Thorn Wake Wald War West
Whit Win Wood York Ains Barn Bel Cros Dray Gar Hath Ken
""".split()
ENDINGS = """
ford wood ton field well ley worth man son berg stein more land brook ridge by den wick bury croft dale gate ham hurst
low mont shaw stone ville ward cott er ing quist ski combe
""".split()

STREET_TYPES = {"Street": "St", "Avenue": "Ave", "Road": "Rd", "Drive": "Dr", "Lane": "Ln", "Court": "Ct"}

# State, the first two digits of its ZIP codes, and some of its area codes.
REGIONS = [
    ("NY", "12", [212, 315, 516, 518, 585, 607, 631, 716, 718, 845, 914, 917]),
    ("MA", "02", [339, 351, 413, 508, 617, 774, 781, 857, 978]),
    ("NJ", "07", [201, 551, 609, 732, 848, 856, 862, 908, 973]),
    ("PA", "17", [215, 267, 412, 484, 570, 610, 717, 724, 814]),
    ("OH", "44", [216, 234, 330, 419, 440, 513, 614, 740, 937]),
    ("FL", "33", [239, 305, 321, 352, 386, 407, 561, 727, 813, 904, 941, 954]),
    ("VA", "23", [276, 434, 540, 571, 703, 757, 804]),
    ("GA", "30", [229, 404, 470, 478, 678, 706, 770, 912]),
]

MAIL_DOMAINS = [f"{host}.example" for host in ("postbox", "mailhouse", "inbox", "letterly", "homenet", "quickmail")]
