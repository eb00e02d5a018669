# Low volatility (Haugen and Baker, 1991): buy the stocks whose daily returns varied least in the past year.
# One persona and the bull judge by this idea alone. The bear and the risk seat keep their defaults.
features:
  calm: rank(-std(close / lag(close, 1) - 1, 252))
rank_by: calm
personas:
  believer:
    criteria:
    - {field: calm, bad: 0, good: 1}
seats:
  bull:
    criteria:
    - {field: calm, bad: 0, good: 1}
