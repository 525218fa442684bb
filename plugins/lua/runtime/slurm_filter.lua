-- A request's filters as Slurm's `req_nodes`, `exc_nodes` and `features`.
local import = ...
local cluster, levels = import("host").cluster, import "slurm_levels"
local contains = import("environment").contains

local filter = {}

local function blank(text)
  return ("_"):rep(#text)
end

-- The text with all that is in quotes or brackets blanked out.
local function outline(text)
  return (text:gsub("'[^']*'", blank):gsub("`[^`]*`", blank):gsub("%b{}", blank):gsub("%b()", blank))
end

local function split(text, separator)
  local pieces = {}
  for from, after in (outline(text):upper() .. separator):gmatch("().-()" .. separator:gsub("%p", "%%%0")) do
    pieces[#pieces + 1] = text:sub(from, after - 1):match("^%s*(.-)%s*$")
  end
  return pieces
end

-- The parts of a request, each with its leading `filter`, if any, and the rest as `text`.
function filter.parts(request)
  local parts = {}
  for i, text in ipairs(split(request, "+")) do
    local from, after = text:gsub("'[^']*'", blank):match("^[/%s]*{()[^}]*}()")
    parts[i] = { filter = from and text:sub(from, after - 2), text = text:sub(after or 1):match("^[/%s]*(.*)$") }
  end
  return parts
end

-- The conditions that must all hold, each in a form that may follow an AND.
local function conditions(text)
  local words = outline(text or ""):upper()
  if words:find("%f[%w_]OR%f[^%w_]") or words:find("%f[%w_]BETWEEN%f[^%w_]") then
    return { "(" .. text .. ")" }
  end
  return text and split(text, " AND ") or {}
end

-- It knows the forms that `sbatch`'s options are translated to. Any other is a feature, under its own text.
local function choice(condition)
  local listed = condition:match("^host IN '([^']*)'$") or condition:match("^host ?= ?'([^']*)'$")
  local excluded = condition:match("^NOT host IN '([^']*)'$")
  if listed or excluded then
    return listed and "req_nodes" or "exc_nodes", listed or excluded
  end
  return "features", (condition:gsub("[%w_]+ ?= ?'([^']*)'", "%1"):gsub(" OR ", "|"):gsub("`", ""))
end

-- Sets the three fields by the request's first filter.
function filter.add_choices(fields, request)
  local features = {}
  for _, condition in ipairs(conditions(filter.parts(request)[1].filter)) do
    local field, value = choice(condition)
    fields[field] = value
    features[#features + 1] = field == "features" and value or nil
  end
  fields.features = #features == 1 and features[1]:match("^%(([%w_.:|-]*)%)$")
    or #features > 0 and table.concat(features, "&") or nil
end

local function property(name)
  return name:match("^[%a_][%w_]*$") or "`" .. name .. "`"
end

-- As for `--constraint`, a feature is the name of a property, or the value of one.
local function condition_for(feature)
  local found, is_found = {}, {}
  for name in cluster.site_text("properties"):gmatch("[^\n]+") do
    found[#found + 1] = name == feature and property(name) or nil
    local values = cluster.node_texts(name)
    for node = 1, cluster.capacity("node") do
      if values[node] and values[node]:lower() == feature:lower() then
        local test = ("%s='%s'"):format(property(name), values[node]:gsub("'", "''"))
        found[#found + 1], is_found[test] = not is_found[test] and test or nil, true
      end
    end
  end
  if #found == 0 then
    error(("`job_desc.features` names `%s`, which is no property of a node, nor the value of one"):format(feature), 0)
  end
  return #found == 1 and found[1] or "(" .. table.concat(found, " OR ") .. ")"
end

-- Features as a filter. Slurm takes `&` and `|` from left to right. `known` has the conditions that
-- the script has read, by how they read.
local function translate(features, known)
  local text, last_word
  for from, after in (outline(features) .. "&"):gmatch("()[^&|,]*()[&|,]") do
    local operand = features:sub(from, after - 1):match("^%s*(.-)%s*$")
    if operand ~= "" then
      local inner = operand:match("^%b()$") and not known[operand] and translate(operand:sub(2, -2), known)
      local condition = known[operand] or inner and "(" .. inner .. ")" or condition_for(operand)
      local word = features:sub(from - 1, from - 1) == "|" and " OR " or " AND "
      if last_word == " OR " and word == " AND " then
        text = "(" .. text .. ")"
      end
      text, last_word = text and text .. word .. condition or condition, text and word
    end
  end
  return text
end

-- The request with these features in place of those that it has. In Slurm the type of a GPU is no
-- feature, so that stays.
function filter.with_features(request, features, original)
  local known, written = {}, {}
  for _, condition in ipairs(conditions(filter.parts(original)[1].filter)) do
    local field, value = choice(condition)
    known[value] = field == "features" and condition or known[value]
  end
  local wanted = conditions(features and translate(features, known))
  for i, part in ipairs(filter.parts(request)) do
    local kept = {}
    for _, condition in ipairs(conditions(part.filter)) do
      local field, value = choice(condition)
      local is_replaced = field == "features" and known[value] and not condition:match("^[(`]*gpu")
      kept[#kept + 1] = not is_replaced and condition or nil
    end
    local level = part.text:match("^([%w_]+)%s*=[^/]*$")
    if not level or levels.is_container(level) or not levels.is_licence(level) then
      for _, condition in ipairs(wanted) do
        kept[#kept + 1] = not contains(kept, condition) and condition or nil
      end
    end
    written[i] = (#kept > 0 and "{" .. table.concat(kept, " AND ") .. "}/" or "") .. part.text
  end
  return table.concat(written, "+")
end

return filter
