# Short-term reversal (Lehmann, 1990): buy the past week's losers.
# One persona and the bull judge by this idea alone. The bear and the risk seat keep their defaults.
features:
  loser: rank(-return_5d)
rank_by: loser
personas:
  believer:
    criteria:
    - {field: loser, bad: 0, good: 1}
seats:
  bull:
    criteria:
    - {field: loser, bad: 0, good: 1}
