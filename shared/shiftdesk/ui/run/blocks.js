// Turns steps into the blocks of a graph. A block is `{ chains, parents }`: its chains run side by side,
// the names in a chain run in order, and all of it follows the blocks in `parents`.

const SHORTEST_CHAIN = 3;

/** A block for each step, parents first. A dependency that others imply is left out. */
export function stepBlocks(steps) {
  const depends = new Map(steps.map((step) => [step.name, step.depends ?? []]));
  const blocks = new Map();

  function place(name) {
    if (!blocks.has(name)) {
      const direct = depends
        .get(name)
        .filter((other) => depends.has(other))
        .map(place);
      const implied = direct.reduce((bits, parent) => bits | parent.ancestors, 0n);
      const parents = [...new Set(direct)].filter((parent) => !(implied & parent.bit));
      const ancestors = parents.reduce((bits, parent) => bits | parent.bit, implied);
      blocks.set(name, { chains: [[name]], parents, ancestors, bit: 1n << BigInt(blocks.size) });
    }
    return blocks.get(name);
  }

  for (const name of depends.keys()) place(name);
  return [...blocks.values()];
}

/** Fewer, larger blocks: each long chain becomes one, and so do chains that fan out and in together. */
export function packed(blocks, narrowestFan) {
  const children = childrenOf(blocks);
  const position = new Map(blocks.map((block, index) => [block, index]));
  const ids = (some) =>
    some
      .map((block) => position.get(block))
      .sort()
      .join();
  const continues = (block) => block.parents.length === 1 && children.get(block.parents[0]).length === 1;

  const fans = new Map();
  for (const head of blocks.filter((block) => !continues(block))) {
    const chain = [head];
    for (let next; (next = children.get(chain.at(-1))[0]) && continues(next);) chain.push(next);
    const ends = `${ids(head.parents)}>${ids(children.get(chain.at(-1)))}`;
    fans.set(ends, [...(fans.get(ends) ?? []), chain]);
  }

  const apart = (chain) => (chain.length >= SHORTEST_CHAIN ? [[chain]] : chain.map((block) => [[block]]));
  const groups = [...fans.values()].flatMap((fan) =>
    fan.length >= narrowestFan ? [fan] : fan.flatMap(apart),
  );
  const owners = new Map();
  return groups.map((chains) => {
    const parents = [...new Set(chains[0][0].parents.map((parent) => owners.get(parent)))];
    const group = { chains: chains.map((chain) => chain.map((block) => block.chains[0][0])), parents };
    for (const block of chains.flat()) owners.set(block, group);
    return group;
  });
}

export function childrenOf(blocks) {
  const children = new Map(blocks.map((block) => [block, []]));
  for (const block of blocks) for (const parent of block.parents) children.get(parent).push(block);
  return children;
}

/** Blocks by their distance from the start. One with no parents sits just before its first child. */
export function layersOf(blocks) {
  const depths = new Map();
  const depthOf = (block) => depths.get(block);
  for (const block of blocks) depths.set(block, Math.max(-1, ...block.parents.map(depthOf)) + 1);
  const layers = [];
  for (const [block, children] of childrenOf(blocks)) {
    const floats = !block.parents.length && children.length;
    (layers[floats ? Math.min(...children.map(depthOf)) - 1 : depthOf(block)] ??= []).push(block);
  }
  return layers;
}
