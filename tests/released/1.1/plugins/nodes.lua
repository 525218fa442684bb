function policy.select(_, candidates)
  local years = cluster.node_numbers("year")
  return table.map(candidates, function(candidate) return years[candidate.node] end)
end

function policy.place(jobs)
  assert(jobs[1].user == "ada" and board.next_startable(1) == 1)
  local offer = board.earliest(jobs[1], cluster.now())
  assert(offer.end_time == offer.start + 10 and offer.alternative == 1)
  board.book(jobs[1], offer)
  assert(board.next_startable(1, { jobs[2], cluster.now() + 100 }) == 2)
  board.book_on(jobs[2].id, board.earliest(jobs[2], cluster.now()), { { first = 1, last = 1 } })
end
