// The part of dagre that we use. The page loads it as a script of its own.
declare namespace dagre {
  interface Point {
    x: number;
    y: number;
  }

  namespace graphlib {
    class Graph {
      setGraph(options: { nodesep: number; edgesep: number; ranksep: number }): void;
      setNode(name: string, size: { width: number; height: number }): void;
      setEdge(from: string, to: string, options: { minlen: number; weight: number }): void;
      /** Its center, after `layout`. */
      node(name: string): Point;
      /** From the border of one node to that of the other, with a point on each rank between. */
      edge(from: string, to: string): { points: Point[] };
    }
  }

  function layout(graph: graphlib.Graph): void;
}
