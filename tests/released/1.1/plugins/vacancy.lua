-- Takes the node with the most free GPUs, and its last core.
function policy.select(_, candidates)
  assert(type(vacancy.is_first()) == "boolean")
  local gpus, cores = vacancy.free_counts("gpu", "node"), cluster.blocks("core")
  assert(#gpus == #candidates)
  vacancy.prefer { cores[2], cores[4] }
  return gpus
end
