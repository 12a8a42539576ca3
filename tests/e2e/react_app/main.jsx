import {lazy, Suspense, useEffect, useState} from "react";
import {createRoot} from "react-dom/client";
import {BrowserRouter, Link, Outlet, Route, Routes, useParams} from "react-router-dom";
import styled from "@emotion/styled";
import "./main.css";

// In a production build, Emotion adds its rules with insertRule and leaves the <style> element empty.
const Note = styled.p({color: "rgb(0, 100, 0)"});
const Almanac = lazy(() => import("./almanac.jsx"));

function useJson(url) {
    const [value, setValue] = useState();
    useEffect(() => void fetch(url).then(response => response.json()).then(setValue), [url]);
    return value;
}

function Trees() {
    const links = useJson("/api/trees.json")?.map(name => <Link key={name} to={name}>{name} </Link>);
    return <><h1>Trees</h1><Note>Choose one</Note>{links}</>;
}

function Tree() {
    const tree = useJson(`/api/${useParams().name}.json`);
    return tree && <><h1>{tree.name}</h1><Note>{tree.note}</Note></>;
}

function Frame() {
    return <>
        <nav><Link to="/">Home</Link> <Link to="/trees">Trees</Link> <Link to="/almanac">Almanac</Link></nav>
        <Suspense fallback="Loading…"><Outlet /></Suspense>
    </>;
}

createRoot(document.getElementById("root")).render(
    <BrowserRouter>
        <Routes>
            <Route element={<Frame />}>
                <Route index element={<><h1>The orchard</h1><Note>Open all year</Note></>} />
                <Route path="trees" element={<Trees />} />
                <Route path="trees/:name" element={<Tree />} />
                <Route path="almanac" element={<Almanac />} />
            </Route>
        </Routes>
    </BrowserRouter>
);
