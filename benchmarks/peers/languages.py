"""The words that make_situations.py uses in each country. In a list of names, a bar parts given name from surname."""

from typing import NamedTuple


class Language(NamedTuple):
    locale: str
    stems: str
    """With `endings`, the makings of rare surnames."""
    endings: str
    joint: str
    """Ways to write two given names in one field."""
    titles: str
    couple_titles: str
    like_named_couples: str
    like_named_siblings: str
    placeholders: str
    testers: str
    roles: str
    role_mailboxes: str
    firms: str
    """Patterns for a firm's name, as it is typed into two name fields."""


def choices(text: str) -> list[str]:
    return text.split(", ")


LANGUAGES = (
    Language(
        "de_DE",
        stems="Ahren, Birken, Dürr, Eschen, Falken, Grün, Hasel, Kranz, Lösch, Mühlen, Otter, Rehm, Stauf, Weiden",
        endings="bach, brück, eder, feldt, hofer, huber, kamp, meier, rath, stetter, thaler, wald",
        joint="{} und {}, {} u. {}, {} + {}",
        titles="Dr., Prof. Dr., Dipl.-Ing.",
        couple_titles="Herr und Frau, Eheleute, Familie",
        like_named_couples="Christian|Christiane, Martin|Martina, Stefan|Stefanie, Andreas|Andrea, Peter|Petra",
        like_named_siblings="Lena|Lea, Jan|Jens, Tim|Tom, Anja|Tanja, Jonas|Jannis",
        placeholders="Lauf|Kunde, Bar|Verkauf, Kunde|Unbekannt, Ohne|Namen",
        testers="Max|Mustermann, Erika|Musterfrau, Probe|Bestellung",
        roles="Abteilung|Einkauf, Zentrale|Buchhaltung",
        role_mailboxes="rechnung, buchhaltung, einkauf",
        firms="{}|GmbH, Bäckerei|{}, {} Bau|GmbH & Co. KG",
    ),
    Language(
        "fr_FR",
        stems="Aubr, Bouch, Chass, Dauv, Fleur, Gauth, Jouv, Lavr, Maur, Pell, Quesn, Roug, Thév, Vign",
        endings="aillon, anceau, ardet, eloux, enard, eraud, erolles, inet, issier, onnais, otin, ureau",
        joint="{} et {}, {} ou {}, {} & {}",
        titles="Dr, Me, Pr",
        couple_titles="M. et Mme, M. ou Mme, Famille",
        like_named_couples="Michel|Michèle, François|Françoise, Jean|Jeanne, Louis|Louise, Denis|Denise",
        like_named_siblings="Léo|Théo, Marie|Marine, Lucas|Louis, Manon|Marion, Julien|Lucien",
        placeholders="Client|Comptoir, Client|De Passage, Vente|Magasin, Non|Communiqué",
        testers="Essai|Commande, Toto|Titi, Recette|Site",
        roles="Service|Comptabilité, Service|Achats",
        role_mailboxes="compta, factures, achats",
        firms="SARL|{}, Garage|{}, {} et Fils|SAS",
    ),
    Language(
        "es_ES",
        stems="Alb, Berr, Carr, Esp, Fuens, Goic, Hinoj, Larr, Mont, Olm, Peñ, Quint, Urd, Zub",
        endings="abeitia, alba, anilla, arejo, edillo, ejón, eruela, iaga, illar, osada, uelos, uzco",
        joint="{} y {}, {} / {}",
        titles="Dr., Lic., Ing.",
        couple_titles="Sr. y Sra., Sres., Familia",
        like_named_couples="Francisco|Francisca, Manuel|Manuela, Juan|Juana, Luis|Luisa, Ramón|Ramona",
        like_named_siblings="Marta|María, Mario|Marcos, Alberto|Roberto, Laura|Lara, Adrián|Julián",
        placeholders="Cliente|Contado, Consumidor|Final, Clientes|Varios, Sin|Nombre",
        testers="Prueba|Prueba, Fulano|De Tal, Pedido|Ficticio",
        roles="Departamento|Compras, Dpto.|Administración",
        role_mailboxes="facturacion, compras, administracion",
        firms="{}|S.L., Talleres|{}, Hermanos {}|S.A.",
    ),
    Language(
        "nl_NL",
        stems="Aarden, Boven, Drieën, Elzen, Groene, Hoogen, Kruis, Lange, Molen, Nieuwen, Ooster, Rozen, Veen, Zwarte",
        endings="beek, broek, daal, dijk, donk, horst, huizen, kerke, laar, schot, veld, woude",
        joint="{} en {}, {} e/o {}",
        titles="Drs., Ir., Dr.",
        couple_titles="Dhr. en Mevr., Fam.",
        like_named_couples="Johan|Johanna, Cornelis|Cornelia, Adriaan|Adriana, René|Renée, Gerard|Gerarda",
        like_named_siblings="Sanne|Anne, Bas|Bram, Lieke|Mieke, Stijn|Tijn, Daan|Twan",
        placeholders="Contante|Verkoop, Balie|Klant, Onbekende|Klant",
        testers="Proef|Bestelling, Pietje|Puk",
        roles="Afdeling|Inkoop, Crediteuren|Administratie",
        role_mailboxes="facturen, inkoop, crediteuren",
        firms="{}|B.V., Stichting|{}, Gebr. {}|VOF",
    ),
    Language(
        "it_IT",
        stems="Bart, Cald, Dald, Fabb, Ghir, Lazz, Malf, Nard, Pasc, Quagl, Scarp, Tagl, Vezz, Zamp",
        endings="accini, aldi, anesi, arotto, azzoli, ellani, eschi, iglio, inotti, olesi, ucchi, ussi",
        joint="{} e {}, {} & {}",
        titles="Dott., Avv., Rag.",
        couple_titles="Sig. e Sig.ra, Coniugi, Famiglia",
        like_named_couples="Francesco|Francesca, Giovanni|Giovanna, Paolo|Paola, Luigi|Luigia, Daniele|Daniela",
        like_named_siblings="Marco|Mirco, Matteo|Mattia, Sara|Mara, Dario|Mario, Elisa|Elena",
        placeholders="Cliente|Occasionale, Vendita|Banco, Cliente|Generico",
        testers="Prova|Ordine, Pinco|Pallino",
        roles="Ufficio|Acquisti, Ufficio|Amministrazione",
        role_mailboxes="fatture, acquisti, amministrazione",
        firms="{}|S.r.l., Trattoria|{}, Fratelli {}|S.n.c.",
    ),
    Language(
        "pl_PL",
        stems="Brzez, Chmiel, Drozd, Gołęb, Jastrz, Kłos, Łęcz, Modrz, Pszen, Rzep, Skrzyp, Świerk, Trzeb, Żuraw",
        endings="aczyk, alec, aniak, arczuk, ejko, elak, iewicz, iński, kowiak, ocha, owicz, ysz",
        joint="{} i {}, {} oraz {}",
        titles="dr, mgr inż., prof.",
        couple_titles="Państwo, Pan i Pani",
        like_named_couples="Stanisław|Stanisława, Aleksander|Aleksandra, Kamil|Kamila, Józef|Józefa",
        like_named_siblings="Marek|Darek, Anna|Hanna, Mariusz|Dariusz, Marta|Martyna, Wiesław|Czesław",
        placeholders="Klient|Detaliczny, Brak|Danych, Sprzedaż|Paragonowa",
        testers="Zamówienie|Testowe, Imię|Nazwisko",
        roles="Dział|Księgowości, Dział|Zakupów",
        role_mailboxes="faktury, ksiegowosc, biuro",
        firms="{}|Sp. z o.o., PHU|{}",
    ),
    Language(
        "sv_SE",
        stems="Alm, Björk, Ceder, Ekl, Fager, Gyllen, Hägg, Ljung, Myr, Näs, Rönn, Sjö, Törn, Öster",
        endings="blad, crantz, dahl, fors, gren, hammar, hed, löf, mark, stedt, ström, vall",
        joint="{} och {}, {} o {}, {} og {}",
        titles="Dr, Prof.",
        couple_titles="Herr och Fru, Familjen",
        like_named_couples="Erik|Erika, Emil|Emilia, Kristian|Kristina, Fredrik|Fredrika, Mikael|Mikaela",
        like_named_siblings="Elsa|Ebba, Nils|Niklas, Stina|Lina, Alva|Alma, Anton|Anders",
        placeholders="Kontant|Kund, Okänd|Kund, Diverse|Kunde",
        testers="Testa|Testsson, Ola|Nordmann",
        roles="Att|Ekonomiavdelningen, Ref|Leverantörsreskontra",
        role_mailboxes="faktura, ekonomi, inkop",
        firms="{}|AB, Brf|{}, {} Bygg|ApS",
    ),
    Language(
        "pt_PT",
        stems="Alv, Barr, Carv, Estr, Folg, Gouv, Louç, Mag, Nogu, Pimp, Queir, Sarm, Trig, Vasc",
        endings="adinho, alhais, anhão, arinho, edelo, eirão, elhas, então, ilhas, oselo, oucas, udo",
        joint="{} e {}, {} / {}",
        titles="Dr., Eng., Arq.",
        couple_titles="Sr. e Sra., Família",
        like_named_couples="Fernando|Fernanda, Paulo|Paula, João|Joana, Bruno|Bruna, Renato|Renata",
        like_named_siblings="Tiago|Diogo, Rita|Rute, Nuno|Bruno, Mariana|Marina, Vânia|Tânia",
        placeholders="Consumidor|Final, Cliente|Balcão, Venda|A Dinheiro",
        testers="Teste|Encomenda, Zé|Ninguém",
        roles="Departamento|Financeiro, Serviços|Administrativos",
        role_mailboxes="financeiro, geral, contabilidade",
        firms="{}|Lda, Pastelaria|{}, {} e Filhos|Unipessoal Lda",
    ),
)


class Community(NamedTuple):
    """People of few names who live close together."""

    locale: str
    surnames: dict[str, int]
    """Each surname's share."""
    men: str
    women: str


TURKISH = Community(
    "de_DE",
    {"Yılmaz": 25, "Kaya": 16, "Demir": 14, "Şahin": 10, "Çelik": 9, "Yıldız": 7, "Öztürk": 6, "Aydın": 4},
    men="Mehmet, Mustafa, Ahmet, Ali, Hüseyin, Hasan, İbrahim, Murat, Yusuf, Emre, Burak, Kemal",
    women="Fatma, Ayşe, Emine, Hatice, Zeynep, Elif, Meryem, Özlem, Esra, Merve, Hülya, Derya",
)
DANISH = Community(
    "sv_SE",
    {"Nielsen": 22, "Jensen": 22, "Hansen": 18, "Pedersen": 14, "Andersen": 13, "Larsen": 10, "Sørensen": 9},
    men="Peter, Jens, Lars, Henrik, Søren, Niels, Morten, Jesper, Mads, Rasmus, Ole, Bjarne",
    women="Anne, Mette, Kirsten, Hanne, Helle, Susanne, Lene, Lone, Pia, Gitte, Bente, Inge",
)
