# 12-1 momentum (Jegadeesh and Titman, 1993): buy the past year's winners, leaving out the last month.
# One persona and the bull judge by this idea alone. The bear and the risk seat keep their defaults.
features:
  winner: rank(momentum_12_1)
rank_by: winner
personas:
  believer:
    criteria:
    - {field: winner, bad: 0, good: 1}
seats:
  bull:
    criteria:
    - {field: winner, bad: 0, good: 1}
