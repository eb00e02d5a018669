"""Who may be traded."""

from datetime import date, timedelta
from typing import Annotated, Literal

from pydantic import Field

from agency_assets.core.policy.setting import EACH_TICKER_ONCE, Ticker, added_setting, setting
from agency_assets.core.schema import Model

Answer = Literal["yes", "no", "unknown"]
MAX_REASON_LENGTH = 1000


def _words(text: str) -> list[str]:
    return text.split()


class ReferenceFund(Model):
    issuer: str
    theme: str


class UniversePolicy(Model):
    """The ethics, theme and liquidity gates. No review overrides a list or a code in this file."""

    themes: list[str] = setting(
        _words("ai tech cleantech space peace_cyber robotics biotech"),
        "A ticker needs a review that places its core business in one of these.",
        min_length=1,
    )
    excluded_tickers: dict[str, list[Ticker]] = setting(
        {
            "weapons": _words("AVAV BA BAH GD HII ITA LDOS LHX LMT NOC PLTR PPA RTX SAIC TDG XAR"),
            "fossil_fuel": _words(
                "APA BKR COP CVX DVN EOG EQT FANG HAL KMI MPC MRO OIH OKE OXY PSX SLB TRGP USO VLO WMB XLE XOM"
            ),
            "tobacco": _words("BTI MO PM"),
            "gambling": _words("CZR DKNG LVS MGM PENN WYNN"),
            "sipri_top_100": _words(
                "AMTM APH BA BAH BWXT CACI CAE CW DRS ESLT ETN FLR GD GE HEI HEI-A HII HON HWM J KBR KEYS "
                "LDOS LHX LMT MOG-A MOG-B MRCY NOC OSK PH PSN RTX SAIC TDG TDY TTMI TXT VSAT VVX"
            ),
            "leveraged_or_inverse_fund": _words(
                "LABD LABU NVDL PSQ QID QLD SDS SH SOXL SOXS SPXL SPXS SPXU SQQQ SSO TECL TECS TNA TQQQ "
                "TSLL TZA UPRO UVXY"
            ),
        },
        "Never traded, by cause. Industry codes miss many of these. sipri_top_100 is model-labelled from "
        "recent editions of SIPRI's list of arms producers; compare it with each new edition.",
    )
    excluded_sic_codes: dict[str, list[int]] = setting(
        {
            "weapons": [3480, 3482, 3483, 3484, 3489, 3760, 3761, 3764, 3769, 3795, 3812],
            "coal": [1220, 1221, 1222, 1231, 1241],
            "oil_and_gas": [1311, 1321, 1381, 1382, 1389, 2911, 2990, 3533, 5171, 5172, 6792],
            "pipelines": [4610, 4612, 4613, 4922, 4923, 4924],
            "tobacco": [2100, 2111, 2121, 2131, 2141, 5194],
        },
        "SIC codes that are plainly excluded, by cause.",
        within=(100, 9999),
    )
    excluded_gics: dict[str, str] = setting(
        {
            "10101010": "Oil & Gas Drilling",
            "10101020": "Oil & Gas Equipment & Services",
            "10102010": "Integrated Oil & Gas",
            "10102020": "Oil & Gas Exploration & Production",
            "10102030": "Oil & Gas Refining & Marketing",
            "10102040": "Oil & Gas Storage & Transportation",
            "10102050": "Coal & Consumable Fuels",
            "20101010": "Aerospace & Defense",
            "25301010": "Casinos & Gaming",
            "30203010": "Tobacco",
        },
        "GICS sub-industries, matched by code or name. SIC alone isolates neither defence nor gambling.",
    )
    funds: list[Ticker] = setting(
        _words("AGG DIA IVV IWM QQQ RSP SMH SPY VOO VTI XLK"),
        "Funds, besides the reference funds and those that a list of holdings, their name or their SIC code gives "
        "away. A fund is admitted only while all that it holds is reviewed clean.",
    )
    look_through_valid_days: int = added_setting(
        45, "A fund is not bought on an older list of its holdings. Some issuers publish monthly.", gt=0, le=3660
    )
    reference_funds: Annotated[dict[Ticker, ReferenceFund], EACH_TICKER_ONCE] = setting(
        {
            fund: ReferenceFund(issuer=issuer, theme=theme)
            for fund, issuer, theme in (
                ("ICLN", "iShares", "cleantech"),
                ("QCLN", "First Trust", "cleantech"),
                ("ACES", "ALPS", "cleantech"),
                ("BOTZ", "Global X", "robotics"),
                ("ROBO", "ROBO Global", "robotics"),
                ("ARKQ", "ARK", "robotics"),
                ("BUG", "Global X", "peace_cyber"),
                ("CIBR", "First Trust", "peace_cyber"),
                ("ARKK", "ARK", "tech"),
                ("ARKW", "ARK", "ai"),
                ("AIQ", "Global X", "ai"),
                ("ROBT", "First Trust", "ai"),
                ("ARKG", "ARK", "biotech"),
                ("IBB", "iShares", "biotech"),
                ("XBI", "State Street", "biotech"),
                ("ARKX", "ARK", "space"),
                ("ROKT", "State Street", "space"),
                ("UFO", "Procure", "space"),
                ("SOXX", "iShares", "tech"),
            )
        },
        "Their holdings are candidates, never approvals: thematic funds hold arms makers too.",
    )
    member_of: str = added_setting(
        "",
        "An index whose memberships you have imported. A ticker is then admitted only while it is a member. "
        "Leaving the index sells nothing. Empty means no index.",
    )
    consensus_issuers: int = setting(
        2,
        "Funds of this many issuers make a reviewed ticker a theme member, from the next quarter on.",
        within=(1, 20),
        ge=1,
    )
    fund_list_valid_days: int = setting(
        400, "A fund's list of holdings stops counting at this age, if no newer one has come.", gt=0, le=36600
    )
    min_approved: int = setting(
        20, "A smaller universe raises an alarm. It never loosens a gate.", within=(0, 5000), ge=0
    )
    review_notice_days: int = setting(14, "A review joins the queue this long before it falls due.", ge=0, le=3660)
    min_price_usd: float = setting(
        5.0, "Cheaper shares have wide spreads and erratic prints.", within=(0.1, 1000), gt=0
    )
    min_adv_usd: float = setting(
        1_000_000, "Mean daily dollar volume; a stop needs a market to sell into.", within=(0, 1e10), ge=0
    )
    min_market_cap_usd: float = setting(
        100_000_000, "Smaller companies are easily moved by one trader.", within=(0, 1e12), ge=0
    )
    review_valid_days: int = setting(
        92, "Businesses change, so reviews fall due each quarter. In paper, an overdue one blocks entry.", gt=0, le=3660
    )

    def is_review_falling_due(self, reviewed_on: date, today: date) -> bool:
        """Within its notice, or overdue."""
        return reviewed_on + timedelta(days=self.review_valid_days - self.review_notice_days) <= today


class Answers(Model):
    """The dual-use and exclusion questions. Only no to all of them passes."""

    defense_revenue: Answer = setting("unknown", "Is over 5 % of revenue from arms or defence?")
    military_customer: Answer = setting("unknown", "Is a military its main customer?")
    military_marketing: Answer = setting("unknown", "Does it advertise military uses?")
    export_control_breach: Answer = setting("unknown", "Is it in breach of export controls?")
    controversial_weapons: Answer = setting("unknown", "Has it any part in controversial weapons?")
    fossil_fuel: Answer = setting("unknown", "Does it extract, refine, carry or burn fossil fuel as a business?")
    tobacco: Answer = setting("unknown", "Does it make tobacco products?")
    gambling: Answer = setting("unknown", "Does it run gambling?")

    @classmethod
    def clean(cls, **exceptions: str) -> "Answers":
        return cls.model_validate(dict.fromkeys(cls.model_fields, "no") | exceptions)


class Review(Model):
    themes: list[str]
    """Empty for none of the themes: the company may be clean, and is never bought itself."""
    reason: str = Field(min_length=1, max_length=MAX_REASON_LENGTH)
    theme_is_core: Answer = setting("unknown", "Is at least 20 % of revenue from these themes?")
    answers: Answers = Answers()
    reviewed_by: Literal["operator", "model-labelled", "demo"] = "operator"
    reviewed_on: date
    confirmed_in_bulk: bool = False

    @property
    def theme_words(self) -> str:
        return ", ".join(self.themes) or "none of the themes"

    @property
    def concerns(self) -> list[str]:
        found = [f"{topic}={answer}" for topic, answer in self.answers if answer != "no"]
        return found + [f"theme_is_core={self.theme_is_core}"] * bool(self.themes and self.theme_is_core != "yes")


class Exclusion(Model):
    reason: str = Field(min_length=1, max_length=MAX_REASON_LENGTH)
    since: date = date.min


class Candidates(Model):
    """Dated ethics reviews. `agency universe add` and `exclude` write this file; you may edit it too."""

    exclusions: Annotated[dict[Ticker, Exclusion], EACH_TICKER_ONCE] = setting(
        {}, "Excluded by the operator, whatever a review says."
    )
    reviews: Annotated[dict[Ticker, Review], EACH_TICKER_ONCE] = setting(
        {}, "One per ticker. An answer of yes or unknown excludes it, and so does themes: []."
    )
