"""The words of vendors' sites in other languages."""

from collections.abc import Mapping, Sequence

from agency_assets.ingest.table_reader import plain_name


def _by_spelling(spellings: Mapping[str, str]) -> dict[str, str]:
    return {plain_name(word): meaning for meaning, words in spellings.items() for word in words.split(",")}


_HEADINGS = _by_spelling(
    {
        "date": "Datum, Fecha, Data, Tarih, Tanggal, Ngày, Дата, 日期, 交易日期, 日付, 日付け, 날짜, 일자",
        "open": "Eröffn., Eröffnung, Eröffnungskurs, Erster, Öffnen, Ouv., Ouverture, Apertura, Abrir, Aperto, "
        "Abertura, Otwarcie, Opening, Öppen, Açiliş, Pembukaan, Mở, Откр., "
        "开盘, 开盘价, 開市, 開盤, 開盤價, 始値, 시가, 오픈",
        "high": "Hoch, Höchst, Tageshoch, Plus Haut, Haut, Élevé, Máximo, Máxima, Massimo, Alto, Najwyższy, Hoog, "
        "Högst, Högsta, Yüksek, Tertinggi, Cao, Макс., 高, 最高, 最高价, 最高價, 高値, 고가, Max.",
        "low": "Tief, Tiefst, Tagestief, Plus Bas, Bas, Faible, Mínimo, Mínima, Baixo, Najniższy, Laag, Lägst, Düşük, "
        "Lägsta, Terendah, Thấp, Мин., 低, 最低, 最低价, 最低價, 安値, 저가, Min.",
        "close": "Schluss, Schlusskurs, Schließen, Clôture, Fermer, Cierre, Cerrar, Chiusura, Fechamento, Fechar, "
        "Zamknięcie, Slot, 收盘, 收盘价, 收市, 收盤, 收盤價, 終値, 종가, Zuletzt, Dernier, Último, Ostatnio, Laatste, "
        "Senaste, Şimdi, Terakhir, Lần cuối, Цена",
        "adjclose": "Adj. Schluss, Ber. Schluss, Clôture ajustée, Cours de clôture ajusté, Cierre ajus., "
        "Cierre ajustado, Chiusura aggiustata, Fechamento ajustado, 調整後終値, 終値調整値, 經調整收市價, 수정종가",
        "volume": "Volumen, Wolumen, Wol., Volym, Hac., Hacim, KL, Объём, 交易量, 成交量, 出来高, 거래량",
        "ticker": "Emittententicker, Ticker dell'emittente, Issuer Ticker, Symbole, Símbolo, ティッカー, "
        "티커, 股票代码",
        "name": "Nom, Nombre, Nome, Nazwa, Naam, 名称, 銘柄名, 종목명",
        "weight": "Gewichtung, Pondération, Peso, Ponderación, Ponderazione, Waga, Weging, 权重, 比重, 保有比率, 비중",
        "assetclass": "Anlageklasse, Classe d'actif, Classe d'actifs, Clase de activo, Classe de ativo, "
        "Beleggingscategorie, 資産クラス",
        "marketvalue": "Marktwert, Valeur de marché, Valor de mercado, Valore di mercato, Marktwaarde, 評価額",
        "location": "Standort, Lieu, Localización, Ubicación, Area Geografica, Località, Localização, Locatie, 所在地",
        "exchange": "Börse, Bourse, Bolsa, Borsa, Beurs, 取引所",
        "marketcurrency": "Marktwährung, Devise de marché, Divisa de mercado, Valuta di mercato, Moeda de mercado",
    }
)
"""Where a file has two headings of one meaning, the one listed first wins."""
_RANKS = {heading: rank for rank, heading in enumerate(_HEADINGS)}
HOLDING_TERMS = _by_spelling(
    {
        "Equity": "Aktien, Actions, Renta variable, Acciones, Azionario, Azioni, Ações, Akcje, Aandelen, "
        "株式, 股票, 주식",
        "Cash": "Geldmarkt, Liquidités, Efectivo, Contanti, Liquidità, キャッシュ",
        "United States": "Vereinigte Staaten, États-Unis, Estados Unidos, Stati Uniti, Verenigde Staten, "
        "米国, 美国, 미국",
    }
)
_MONTHS = _by_spelling(
    {
        "Jan": "ene, gen, sty, jän",
        "Feb": "fév, lut",
        "Mar": "mär, mrz, maa, mrt",
        "Apr": "avr, abr, kwi",
        "May": "mai, mag, maj, mei",
        "Jun": "juin, giu, cze, jun",
        "Jul": "juil, lug, lip, jul",
        "Aug": "aoû, ago, sie",
        "Sep": "sep, set, wrz",
        "Oct": "okt, ott, out, paź",
        "Nov": "nov, lis",
        "Dec": "dez, déc, dic, gru",
    }
)


def english_month(word: str) -> str:
    name = plain_name(word)
    return _MONTHS.get(name[:4]) or _MONTHS.get(name[:3], name[:3])


def in_english(header: Sequence[str]) -> list[str]:
    """A heading that the file also has in English stays as it is."""
    names = list(header)
    for heading in sorted(_HEADINGS.keys() & names, key=_RANKS.__getitem__):
        if _HEADINGS[heading] not in names:
            names = [_HEADINGS[heading] if name == heading else name for name in names]
    return names
